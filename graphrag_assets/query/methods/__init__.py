"""The search methods, which `query/request.py` lists. Each gives data for `query/writing.py`."""
