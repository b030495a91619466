"""The page for looking through an index. It holds its own data, or the server answers it piece by piece."""
