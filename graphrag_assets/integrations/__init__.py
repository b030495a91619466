"""Retrievers for other frameworks. Each needs its extra: `langchain` or `llamaindex`."""
