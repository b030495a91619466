"""A model call goes down this stack, for indexing and for questions alike.

| Layer  | File                   | Does                                                                  |
|--------|------------------------|-----------------------------------------------------------------------|
| cache  | `cache.py`             | Pays for each reply once. Questions skip it.                          |
| parse  | `client.py`            | Fills a `Task`'s prompt, reads the reply, and asks again if it is bad |
| retry  | `retries.py`           | Tries again after an error, and tells a bad job from a bad server     |
| budget | `transport.py`         | Holds the most that an attempt could cost (`budget.py`), and bills it |
| limit  | `transport.py`         | Waits for the attempt's turn under the quota (`limiter.py`)           |
| HTTP   | `openai/connection.py` | Posts it                                                              |
"""
