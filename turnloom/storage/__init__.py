"""Files on disk or in buckets: sources, the cache, commit records and the lock."""
