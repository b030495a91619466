"""From the sentences of text units to cited quotes: pointers, the scorer, records and rendering."""
