"""A ready graph (`index --graph`) to documents that carry its facts."""
