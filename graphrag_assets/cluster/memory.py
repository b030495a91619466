"""Giving freed memory back to the system."""

import ctypes


def release_free_memory() -> None:
    """glibc keeps what a shard or a stage has freed until it is told. Elsewhere this does nothing."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
