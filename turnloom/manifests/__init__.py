"""Shards, Parquet manifests and dataset.json."""

DATASET = "dataset.json"
FORMAT_VERSION = 1
