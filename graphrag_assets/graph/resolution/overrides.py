"""The user's file of names to merge and names to keep apart."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from pathlib import Path

from graphrag_assets.errors import UsageError
from graphrag_assets.settings import saved_text
from graphrag_assets.text.normalise import marked_key, name_key

Lists = tuple[tuple[str, ...], ...]
_EXAMPLE = 'merge = [["Velmont Rail", "VRC"]] and apart = [["Anna Smith", "Smith"]]'


@dataclass(frozen=True)
class Overrides:
    merge: Lists = ()
    apart: Lists = ()
    look_alikes: Lists = ()
    """Not from the file: names with one key that the texts show to differ. `merge` may still join them."""

    @cached_property
    def spelling_keys(self) -> dict[str, str]:
        """Keys of their own for spellings, such as `WHO` and `The Who`, that normalising would merge."""
        return {
            second: f"{name_key(second)}={second}"
            for names in self.apart
            for first, second in combinations(names, 2)
            if name_key(first) == name_key(second)
        }

    def key(self, name: str) -> str:
        key = name_key(name)
        return self.spelling_keys.get(name) or (marked_key(name) if key in self._shared_keys else key)

    @cached_property
    def _shared_keys(self) -> set[str]:
        return {name_key(names[0]) for names in self.look_alikes}

    def apart_keys(self, lists: Lists | None = None) -> Iterator[tuple[str, str]]:
        for names in self.apart if lists is None else lists:
            yield from combinations(map(self.key, names), 2)


def read_overrides(path: Path | None) -> Overrides:
    """The overrides in a TOML file, or none without a path. A file that cannot be obeyed is refused."""
    if path is None:
        return Overrides()
    try:
        tables = tomllib.loads(saved_text(path))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"Cannot read the overrides file {path}: {cause}. It takes {_EXAMPLE}.") from None
    if unknown := tables.keys() - {"merge", "apart"}:
        raise UsageError(f"{path} has the unknown key {min(unknown)!r}. It takes {_EXAMPLE}.")
    overrides = Overrides(*(_lists(path, key, tables.get(key, [])) for key in ("merge", "apart")))
    _check_consistent(path, overrides)
    return overrides


def _lists(path: Path, key: str, value: object) -> Lists:
    lists = []
    for entry in value if isinstance(value, list) else [value]:
        given = entry if isinstance(entry, list) else []
        names = [name.strip() for name in given if isinstance(name, str) and name.strip()]
        if len(names) < len(given) or len(set(names)) < 2:
            raise UsageError(
                f"In {path}, each entry of {key} must list two or more names, but one is {entry!r}. "
                f"The file takes {_EXAMPLE}."
            )
        lists.append(tuple(dict.fromkeys(names)))
    return tuple(lists)


def _check_consistent(path: Path, overrides: Overrides) -> None:
    merged: dict[str, set[str]] = {}
    for names in overrides.merge:
        keys = set().union(*(merged.get(key, {key}) for key in map(overrides.key, names)))
        merged |= dict.fromkeys(keys, keys)
    for names in overrides.apart:
        for one, other in combinations(names, 2):
            if overrides.key(other) in merged.get(overrides.key(one), {overrides.key(one)}):
                raise UsageError(
                    f"{path} both merges {one!r} with {other!r} and keeps them apart. Remove one."
                )
