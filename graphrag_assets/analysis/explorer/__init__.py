"""One HTML page, with nothing to fetch, for looking through an index."""
