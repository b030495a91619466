"""The local method: names and relationships by rule, with no model."""
