"""Building through the Batch API: a stage enqueues what the cache lacks, and runs again with the replies.

`batches.py` is one run's part in that. `waves.py` chooses what to send, `lifecycle.py` takes each batch from
its upload to the deletion of its files, and `journal.py` records every step.
"""
