"""The user's overrides file: names to merge or keep apart, a glossary, and corrections."""

import difflib
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from pathlib import Path
from typing import Any

import polars as pl

from graphrag_assets.errors import UsageError
from graphrag_assets.nlp.normalise import comparable, marked_key, name_key
from graphrag_assets.nlp.sentences import one_line
from graphrag_assets.settings import saved_text

Lists = tuple[tuple[str, ...], ...]
Pairs = tuple[tuple[str, str], ...]
_EXAMPLES = {
    "merge": 'merge = [["Velmont Rail", "VRC"]]',
    "apart": 'apart = [["Anna Smith", "Smith"]]',
    "drop": 'drop = ["Hello World"]',
    "drop_relationships": 'drop_relationships = [["Anna Smith", "Oslo"]]',
    "rename": 'rename = { "Velmont Rial" = "Velmont Rail" }',
    "retype": 'retype = { "Node.js" = "product" }',
    "glossary": 'glossary = [{ term = "sleeper", aliases = ["tie"], type = "part", description = "Wood." }]',
}

FORMS: tuple[Callable[[str], str], ...] = (comparable, marked_key, name_key)
"""From the strictest. A looser one counts only if nothing fits a stricter, so `AA` leaves `AA-` alone."""


@dataclass(frozen=True)
class Term:
    """An entry of the glossary."""

    term: str
    aliases: tuple[str, ...] = ()
    type: str | None = None
    description: str | None = None
    match_case: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return self.term, *self.aliases


@dataclass(frozen=True)
class Overrides:
    merge: Lists = ()
    apart: Lists = ()
    look_alikes: Lists = ()
    """Not from the file: names with one key that the texts show to differ. `merge` may still join them."""
    glossary: tuple[Term, ...] = ()
    drop: tuple[str, ...] = ()
    drop_relationships: Lists = ()
    rename: Pairs = ()
    retype: Pairs = ()

    @property
    def has_vocabulary(self) -> bool:
        """Whether there is more than `merge` and `apart`."""
        return any((self.glossary, self.drop, self.drop_relationships, self.rename, self.retype))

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
    def divided_keys(self) -> set[str]:
        """The plain keys whose names may have another."""
        return self._shared_keys | set(map(name_key, self.spelling_keys))

    @cached_property
    def _shared_keys(self) -> set[str]:
        return {name_key(names[0]) for names in self.look_alikes}

    def apart_keys(self, lists: Lists | None = None) -> Iterator[tuple[str, str]]:
        """What is apart from one name of a term is apart from all of them."""
        terms = self._term_keys if lists is None and self.apart else {}
        for names in self.apart if lists is None else lists:
            for one, other in combinations(map(self.key, names), 2):
                yield from product(terms.get(one, [one]), terms.get(other, [other]))

    @cached_property
    def _term_keys(self) -> dict[str, list[str]]:
        listed = (list(map(self.key, entry.names)) for entry in self.glossary)
        return {key: keys for keys in listed for key in keys}


class _Malformed(ValueError):
    """What is wrong, without the file's name."""


def read_overrides(path: Path | None) -> Overrides:
    """The overrides in a TOML file, or none without a path. A file that cannot be obeyed is refused."""
    if path is None:
        return Overrides()
    try:
        overrides = _parsed(tomllib.loads(saved_text(path)))
        _check_glossary(overrides.glossary)
        _check_consistent(overrides)
    except (OSError, tomllib.TOMLDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(
            f"Cannot read the overrides file {path}: {cause}. docs/graph.md shows its form."
        ) from None
    except _Malformed as error:
        raise UsageError(f"The overrides file {path} {error}") from None
    return overrides


def _parsed(tables: Mapping[str, Any]) -> Overrides:
    _check_keys(tables, _EXAMPLES, "")
    pairs = _lists("drop_relationships", tables)
    if longer := [list(names) for names in pairs if len(names) > 2]:
        raise _wrong("drop_relationships", longer[0], "two names")
    return Overrides(
        _lists("merge", tables),
        _lists("apart", tables),
        glossary=tuple(map(_term, _entries("glossary", tables))),
        drop=tuple(_text("drop", name, "a name") for name in _entries("drop", tables)),
        drop_relationships=pairs,
        rename=_pairs("rename", tables),
        retype=tuple((name, kind.lower()) for name, kind in _pairs("retype", tables)),
    )


def _wrong(key: str, value: object, wanted: str) -> _Malformed:
    return _Malformed(f"has {value!r} under {key}, where it needs {wanted}. For example: {_EXAMPLES[key]}")


def _misplaced(key: str, where: str) -> _Malformed:
    return _Malformed(f"has {key!r}{where}. Move that line above the first heading in square brackets.")


def _check_keys(table: Mapping[str, Any], known: Iterable[str], where: str) -> None:
    known = list(known)
    for key in table:
        if key in known:
            continue
        if key in _EXAMPLES:
            raise _misplaced(key, where)
        close = difflib.get_close_matches(key, known, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"The keys are {', '.join(known)}."
        raise _Malformed(f"has the unknown key {key!r}{where}. {hint}")


def _text(key: str, value: object, wanted: str) -> str:
    if not (isinstance(value, str) and comparable(value)):
        raise _wrong(key, value, wanted)
    return one_line(value)


def _entries(key: str, tables: Mapping[str, Any]) -> list[Any]:
    if not isinstance(entries := tables.get(key, []), list):
        raise _wrong(key, entries, "a list")
    return entries


def _lists(key: str, tables: Mapping[str, Any]) -> Lists:
    lists = []
    for entry in _entries(key, tables):
        given = entry if isinstance(entry, list) else []
        names = [name.strip() for name in given if isinstance(name, str) and name.strip()]
        if len(names) < len(given) or len(set(names)) < 2:
            raise _wrong(
                key, entry, "a list of two or more names" if key in ("merge", "apart") else "two names"
            )
        lists.append(tuple(dict.fromkeys(names)))
    return tuple(lists)


def _pairs(key: str, tables: Mapping[str, Any]) -> Pairs:
    if not isinstance(table := tables.get(key, {}), dict):
        raise _wrong(key, table, "a table")
    for name, value in table.items():
        if name in _EXAMPLES and not isinstance(value, str):
            raise _misplaced(name, f" under [{key}]")
        if isinstance(value, dict):
            raise _wrong(key, {name: value}, "quotation marks around a name that has a full stop")
    return tuple((_text(key, name, "a name"), _text(key, value, "text")) for name, value in table.items())


def _term(entry: object) -> Term:
    if not (isinstance(entry, dict) and "term" in entry):
        raise _wrong("glossary", entry, "a table with a term")
    term = _text("glossary", entry["term"], "a term")
    _check_keys(entry, Term.__annotations__, f" in the glossary's entry for {term!r}")
    aliases, match_case = entry.get("aliases", []), entry.get("match_case", False)
    if not isinstance(aliases, list):
        raise _wrong("glossary", aliases, f"a list of aliases for {term!r}")
    if not isinstance(match_case, bool):
        raise _wrong("glossary", match_case, f"true or false as match_case for {term!r}")
    kind, description = (
        None if entry.get(key, "") == "" else _text("glossary", entry[key], f"text as the {key} of {term!r}")
        for key in ("type", "description")
    )
    names = tuple(_text("glossary", alias, f"an alias of {term!r}") for alias in aliases)
    return Term(term, names, kind and kind.lower(), description, match_case)


def _check_glossary(glossary: Iterable[Term]) -> None:
    owners: dict[str, Term] = {}
    for entry in glossary:
        for name in entry.names:
            if (owner := owners.setdefault(comparable(name), entry)) is not entry:
                raise _Malformed(
                    f"lists {name!r} in two entries of the glossary, {owner.term!r} and {entry.term!r}. "
                    "A name can mean only one of them."
                )


def _check_consistent(overrides: Overrides) -> None:
    merged: dict[str, set[str]] = {}

    def join(lists: Iterable[Iterable[str]]) -> None:
        for names in lists:
            keys = set().union(*(merged.get(key, {key}) for key in map(overrides.key, names)))
            merged.update(dict.fromkeys(keys, keys))

    join(overrides.merge)
    terms: dict[str, str] = {}
    for entry in overrides.glossary:
        for name in entry.names:
            group = merged.get(overrides.key(name))
            if group and (other := terms.setdefault(min(group), entry.term)) != entry.term:
                raise _Malformed(
                    f"merges {other!r} with {entry.term!r}, which are two terms of its glossary. "
                    "Make one an alias of the other."
                )
    join([*(entry.names for entry in overrides.glossary), *overrides.rename])
    for names in overrides.apart:
        for one, other in combinations(names, 2):
            if overrides.key(other) in merged.get(overrides.key(one), {overrides.key(one)}):
                raise _Malformed(f"both merges {one!r} with {other!r} and keeps them apart. Remove one.")


class Lookup:
    """The entities of a table of aliases, by the given names."""

    def __init__(self, aliases: pl.DataFrame, names: Iterable[str], overrides: Overrides) -> None:
        self._key, keys = overrides.key, set(map(overrides.key, names))
        self.by_title, self.by_name = (self._index(aliases, column, keys) for column in ("title", "name"))
        self._spellings: dict[str, set[str]] = defaultdict(set)
        for spelling in (*self.by_title, *self.by_name):
            self._spellings[self._key(spelling)].add(spelling)

    def spellings(self, name: str) -> list[str]:
        """The titles and names in the table that are the closest to this one."""
        return _closest(name, self._spellings.get(self._key(name), ()))

    def entities(self, name: str) -> set[str]:
        """Those that have it as their title, or else as another name."""
        spellings = self.spellings(name)
        titles = [spelling for spelling in spellings if spelling in self.by_title]
        index, wanted = (self.by_title, titles) if titles else (self.by_name, spellings)
        return set().union(*(index[spelling] for spelling in ([name] if name in wanted else wanted)))

    def entity(self, name: str) -> str | None:
        """None if no entity has the name, or if several have."""
        found = self.entities(name)
        return found.pop() if len(found) == 1 else None

    def _index(self, aliases: pl.DataFrame, column: str, keys: set[str]) -> dict[str, set[str]]:
        wanted = [spelling for spelling in aliases[column].unique() if self._key(spelling) in keys]
        grouped = (
            aliases.filter(pl.col(column).is_in(wanted)).group_by(column).agg(pl.col("entity_id").unique())
        )
        return {spelling: set(ids) for spelling, ids in grouped.iter_rows()}


def _closest(name: str, spellings: Iterable[str]) -> list[str]:
    ordered = sorted(spellings)
    fitting = ([spelling for spelling in ordered if form(spelling) == form(name)] for form in FORMS)
    return next(filter(None, fitting), [])
