"""Values that are worked out at first use, once, however many threads ask at the same time."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeVar, overload

T = TypeVar("T")
_LOCKS = "_locks"


def kept_on(owner: object, name: str, compute: Callable[[], T]) -> T:
    """The attribute `name` of `owner`, which the first caller computes while the others wait."""
    kept = vars(owner)
    if name not in kept:
        with kept.setdefault(_LOCKS, {}).setdefault(name, threading.RLock()):
            if name not in kept:
                kept[name] = compute()
    value: T = kept[name]
    return value


class locked_property(cached_property[T]):
    """`cached_property` has no lock from Python 3.12, and before that one for all instances."""

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T: ...
    def __get__(self, instance: object, owner: type[Any] | None = None) -> T | Self:
        return (
            self if instance is None else kept_on(instance, str(self.attrname), lambda: self.func(instance))
        )
