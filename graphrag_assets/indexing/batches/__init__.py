"""Building through the Batch API: a stage enqueues what the cache lacks, and runs again with the replies."""
