"""What a name in the overrides file refers to."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import polars as pl

from graphrag_assets.graph.resolution.overrides import Overrides
from graphrag_assets.nlp.normalise import comparable, marked_key, name_key

FORMS: tuple[Callable[[str], str], ...] = (comparable, marked_key, name_key)
"""From the strictest. A looser one counts only if nothing fits a stricter, so `AA` leaves `AA-` alone."""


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
