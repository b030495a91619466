"""Files to documents, and documents to text units."""
