"""The explorer as the server gives it: the page at `/`, and the small routes that it loads from."""
