"""Name extractors that take the place of the local method's rules."""
