"""The local method: a graph and its reports from the text alone, with no model."""
