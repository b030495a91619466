"""Fields: a model reads typed values out of each document, and points at their evidence."""
