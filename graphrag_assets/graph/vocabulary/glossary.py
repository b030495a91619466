"""The glossary's part in the table of aliases: each term is one entity, with the term as its title."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import polars as pl

from graphrag_assets.graph.resolution.overrides import Overrides, Term
from graphrag_assets.graph.vocabulary.lookup import FORMS, Lookup
from graphrag_assets.graph.vocabulary.occurrences import occurrences
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.titles import split_qualifier
from graphrag_assets.tables import ENTITY_ALIASES, content_id

_REASON = "override: listed in the glossary"
_MEANING = ["name", "entity_id", "title"]


def with_glossary(
    aliases: pl.DataFrame, text_units: Iterable[pl.DataFrame], overrides: Overrides
) -> pl.DataFrame:
    """Resolved names move to their terms, and the names that only the glossary finds get rows."""
    names = {term: _names(term, overrides) for term in overrides.glossary}
    rivals = {term: _rivals(listed, overrides) for term, listed in names.items()}
    written = {
        (unit.document_id, one.name): one.term
        for batch in text_units
        for unit, found in occurrences(batch, overrides.glossary)
        for one in found
        if overrides.key(one.name) not in rivals[one.term]
    }
    for (_, spelling), term in written.items():
        names[term].add(spelling)
    lookup = Lookup(aliases, (name for listed in names.values() for name in listed), overrides)
    owners = _owners(names, lookup)
    followers: dict[str, Term] = {}
    for term, listed in names.items():
        followers = dict.fromkeys(_followers(listed, lookup), term) | followers
    followers |= {id_: term for title, term in owners.items() for id_ in lookup.by_title.get(title, ())}

    affected = aliases.filter(pl.col("name").is_in(list(owners)) | pl.col("entity_id").is_in(list(followers)))
    moves = []
    for name, entity_id, title in affected.select(_MEANING).unique().iter_rows():
        # "Mercury (planet)" is a namesake of the term "Mercury", and keeps its own uses of that name.
        is_namesake = name_key(split_qualifier(title)[0]) == name_key(name) != name_key(title)
        owner = (None if is_namesake else owners.get(name)) or followers.get(entity_id)
        if owner and overrides.key(name) not in rivals[owner]:
            moves.append((name, entity_id, title, owner.term))
    new = _frame([(*use, term.term) for use, term in written.items()], "document_id", "name", "term")
    placed = pl.concat(
        [
            aliases.join(_frame(moves, *_MEANING, "term"), on=_MEANING, how="left"),
            new.join(aliases, on=["document_id", "name"], how="anti"),
        ],
        how="diagonal",
    )
    term_title, is_term = pl.col("term"), pl.col("term").is_not_null()
    ids = _ids(overrides, lookup, set(placed.filter(~is_term)["entity_id"].unique()))
    placed = placed.with_columns(
        entity_id=term_title.replace_strict(ids, default=pl.col("entity_id"), return_dtype=pl.String),
        title=pl.coalesce(term_title, "title"),
        reason=pl.when(~is_term).then("reason").when(pl.col("name") != term_title).then(pl.lit(_REASON)),
    )
    return ENTITY_ALIASES.conform(placed)


def _frame(rows: Iterable[tuple[str, ...]], *columns: str) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema=dict.fromkeys(columns, pl.String), orient="row")


def _names(term: Term, overrides: Overrides) -> set[str]:
    """With those that `merge` lists beside any of them."""
    keys = set(map(overrides.key, term.names))
    merged = (names for names in overrides.merge if not keys.isdisjoint(map(overrides.key, names)))
    return set(term.names).union(*merged)


def _rivals(names: set[str], overrides: Overrides) -> set[str]:
    """The keys that `apart` keeps from any of these names."""
    keys = set(map(overrides.key, names))
    return {key for pair in overrides.apart_keys() if not keys.isdisjoint(pair) for key in pair} - keys


def _owners(names: Mapping[Term, set[str]], lookup: Lookup) -> dict[str, Term]:
    """The term that each extracted spelling means. Between `NET` and `.NET`, the closer wins."""
    claims = defaultdict(list)
    for term, listed in names.items():
        for name in listed:
            for spelling in lookup.spellings(name):
                claims[spelling].append(([form(spelling) != form(name) for form in FORMS], term))
    return {spelling: min(found, key=lambda claim: claim[0])[1] for spelling, found in claims.items()}


def _followers(names: set[str], lookup: Lookup) -> set[str]:
    """Entities under another title that are the term all the same: one of its names means nothing else."""
    found = set()
    for name in names:
        uses = set().union(*(lookup.by_name.get(spelling, ()) for spelling in lookup.spellings(name)))
        found |= uses if len(uses) == 1 else set()
    return found


def _ids(overrides: Overrides, lookup: Lookup, taken: set[str]) -> dict[str, str]:
    """By term. One that was an entity already keeps its id."""
    ids = {}
    for term in sorted((entry.term for entry in overrides.glossary), key=lambda t: t not in lookup.by_title):
        own = sorted(id_ for title in lookup.spellings(term) for id_ in lookup.by_title.get(title, ()))
        choices = (*own, content_id(overrides.key(term)), content_id("term", term))
        ids[term] = next(id_ for id_ in choices if id_ not in taken)
        taken.add(ids[term])
    return ids
