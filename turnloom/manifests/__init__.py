"""Shards, Parquet manifests and dataset.json."""
