"""Namesakes: the things that share a name, and which of them each document means."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import combinations, count, product

import polars as pl
import regex

from graphrag_assets.context.context import Context
from graphrag_assets.graph.resolution.judging import Candidate, different_things
from graphrag_assets.nlp.lexicon import KNOWN_PLACES, NATIONALITIES, is_common
from graphrag_assets.nlp.names.definitions import (
    FACTS,
    KINDS,
    Definition,
    contradict,
    raise_doubt,
)
from graphrag_assets.nlp.names.forms import UNTYPED
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.titles import split_qualifier

_USE = ["entity", "document_id"]
_SCHEMA = dict.fromkeys([*_USE, "sense_title", "sense_reason"], pl.String)
_BY_RULE = "rule: a namesake, by what the text says it is"
_BY_MODEL = "model: judged to be a namesake"
_MOST_NOTES = 6
# A sense is compared by its fullest accounts, so that the work for a much-defined name stays linear.
_MOST_COMPARED = 8
_NAME = regex.compile(r"\p{Lu}[\p{L}'’-]+(?: \p{Lu}[\p{L}'’-]+)*")


@dataclass(eq=False)
class Account:
    """What some documents agree in saying of a name."""

    text: str
    type: str
    """As a model gave it. The local method's types are guesses, and count for nothing here."""
    told: Definition
    documents: list[str]


Sense = list[Account]


def in_doubt(mentions: pl.DataFrame, by_model: bool) -> pl.DataFrame:
    """The mentions of each `entity` that may split: a text defines it, or a model gave it two types."""
    doubts = mentions.group_by("entity").agg(
        is_defined=pl.col("definition").is_not_null().any(),
        is_contested=(pl.col("type").min() != pl.col("type").max()) & by_model,
    )
    return mentions.join(
        doubts.filter(pl.col("is_defined") | pl.col("is_contested")), on="entity", how="semi"
    )


def find_namesakes(mentions: pl.DataFrame, context: Context) -> pl.DataFrame:
    """`sense_title` and `sense_reason` for each `entity` and `document_id` that is not of the main sense.

    The mentions also have their entity's `title`, and the `topic` of their document.
    """
    shared = mentions.filter(pl.col("document_id").n_unique().over("entity") > 1)
    if shared.is_empty():
        return pl.DataFrame(schema=_SCHEMA)
    by_model = bool(context.settings.model)
    senses: dict[tuple[str, str], list[Sense]] = {}
    for entity, accounts in _accounts(shared, by_model).items():
        found = _gathered([[account] for account in accounts], _may_differ if by_model else _differ)
        if len(found) > 1:
            senses[entity] = found
    if by_model:
        senses = _judged(senses, context)
    split = {entity: found for (entity, _), found in senses.items() if len(found) > 1}
    uses = shared.filter(pl.col("entity").is_in(list(split))).sort("entity", "document_id", "description")
    rows = [
        (entity, *row)
        for (entity, title), own in uses.group_by("entity", "title", maintain_order=True)
        for row in _lesser_senses(title, split[entity], own)
    ]
    return pl.DataFrame(rows, schema=_SCHEMA, orient="row")


def _accounts(mentions: pl.DataFrame, by_model: bool) -> dict[tuple[str, str], list[Account]]:
    """By entity and title, for those whose accounts vary. The fullest come first."""
    mentions = mentions.select(*_USE, "title", "name", "type", "description", "definition")
    fullness = pl.sum_horizontal(pl.col(FACTS).is_not_null())
    defined = mentions.drop_nulls("definition").explode("definition").unnest("definition")
    defined = defined.sort(-fullness.cast(int), "description", "type", "name")
    typed = mentions.drop("definition").filter(pl.col("type") != UNTYPED)
    if by_model:
        is_contested = pl.col("type").n_unique().over("entity") > 1
        typed = typed.filter(is_contested | pl.col("entity").is_in(defined["entity"].implode()))
        typed = typed.sort(-pl.len().over(*_USE, "type").cast(int), "type", "description")
    else:
        # Nobody defines Paris, but it is not the film.
        typed = typed.filter(pl.col("entity").is_in(sorted(KNOWN_PLACES)), type="place")
        typed = typed.with_columns(noun=pl.lit("place"), description=pl.lit(""))
    accounts = (
        pl.concat([defined, typed], how="diagonal_relaxed")
        .unique(_USE, keep="first")
        .group_by("entity", "title", *FACTS, type=pl.col("type") if by_model else pl.lit(UNTYPED))
        # The least: a new document seldom displaces it, so the job stays the same and is not paid again.
        .agg(pl.col("description").replace("", None).min().fill_null(""), pl.col("document_id").sort())
        .filter(_vary().over("entity"))
        .sort("entity", -fullness.cast(int), "description", pl.col("document_id").list.first())
    )
    found: dict[tuple[str, str], list[Account]] = defaultdict(list)
    for row in accounts.iter_rows(named=True):
        told = Definition(**{fact: row[fact] for fact in FACTS if row[fact]})
        account = Account(row["description"], row["type"], told, row["document_id"])
        found[row["entity"], row["title"]].append(account)
    return found


def _vary() -> pl.Expr:
    """Whether accounts vary in anything that could part them. Most do not, and are never looked at."""
    kinds = {noun: f"{type} {kind}" for noun, (type, kind) in KINDS.items()}
    traits = [
        pl.col("noun").cast(pl.String).replace_strict(kinds, default=None),
        pl.col("type").replace(UNTYPED, None),
        pl.concat_str(pl.col("born", "died"), separator="-", ignore_nulls=True).replace("", None),
        *map(pl.col, ("year", "maker", "locality", "origins", "places")),
    ]
    return pl.any_horizontal(trait.drop_nulls().n_unique() > 1 for trait in traits)


def _pairs(one: Sense, other: Sense) -> Iterator[tuple[Account, Account]]:
    return product(one[:_MOST_COMPARED], other[:_MOST_COMPARED])


def _differ(one: Sense, other: Sense) -> bool:
    return any(contradict(a.told, b.told) for a, b in _pairs(one, other))


def _may_differ(one: Sense, other: Sense) -> bool:
    def have_two_types(a: Account, b: Account) -> bool:
        is_one_kind = a.told.noun and b.told.noun and a.told.kind == b.told.kind
        return a.type != b.type and UNTYPED not in (a.type, b.type) and not is_one_kind

    return _differ(one, other) or any(
        have_two_types(a, b) or raise_doubt(a.told, b.told) for a, b in _pairs(one, other)
    )


def _gathered(parts: Sequence[Sense], differ: Callable[[Sense, Sense], bool]) -> list[Sense]:
    """Each part joins the sense that it is most like, of those that it fits, or else starts one."""
    senses: list[Sense] = []
    for part in parts:
        fitting = [sense for sense in senses if not differ(sense, part)]
        if len(fitting) > 1:
            clues = _clues(part)
            fitting = [max(fitting, key=lambda sense: len(clues & _clues(sense)))]
        if fitting:
            fitting[0].extend(part)
        else:
            senses.append(list(part))
    return senses


def _size(sense: Sense) -> int:
    return sum(len(account.documents) for account in sense)


def _judged(
    doubted: dict[tuple[str, str], list[Sense]], context: Context
) -> dict[tuple[str, str], list[Sense]]:
    """Senses that only may differ are one, unless the model says otherwise."""
    asked: dict[tuple[str, str], list[Sense]] = {}
    for entity, senses in doubted.items():
        senses.sort(key=lambda sense: -_size(sense))
        shown = [sense for sense in senses if sense[0].text][:_MOST_NOTES]
        if not all(_differ(*pair) for pair in combinations(shown, 2)):
            asked[entity] = sorted(shown, key=lambda sense: (sense[0].type, sense[0].text))
    jobs = [
        [Candidate(title, sense[0].type, sense[0].text) for sense in shown]
        for (_, title), shown in asked.items()
    ]
    things = {
        entity: {shown[at][0]: thing for at, thing in verdict.items()}
        for (entity, shown), verdict in zip(asked.items(), different_things(jobs, context), strict=True)
    }
    return {entity: _regathered(senses, things.get(entity, {})) for entity, senses in doubted.items()}


def _regathered(senses: list[Sense], things: dict[Account, int]) -> list[Sense]:
    def differ(one: Sense, other: Sense) -> bool:
        return len({things[a] for a in one + other if a in things}) > 1 or _differ(one, other)

    # Those that the model placed come first, so that one which it left out joins no two of them.
    return _gathered(sorted(senses, key=lambda sense: sense[0] not in things), differ)


def _clues(sense: Sense) -> set[str]:
    """The names, years and nouns by which a passing mention may point to a sense."""
    clues: set[str] = set()
    for account in sense[:_MOST_COMPARED]:
        told = account.told
        facts = (told.noun, told.year, told.born, told.died)
        clues.update(name_key(str(clue)) for clue in (*_NAME.findall(account.text), *facts) if clue)
    nouns = {account.told.noun for account in sense}
    return {clue for clue in clues if clue in nouns or not (is_common(clue) or clue in NATIONALITIES)}


def _lesser_senses(title: str, senses: list[Sense], uses: pl.DataFrame) -> Iterator[tuple[str, str, str]]:
    """The documents that mean another sense than the main one, with its title and the reason."""
    meant = _meant(title, senses, uses)
    # A title that has a qualifier stays with the sense that it was written for.
    holders = set(uses.filter(name=title)["document_id"]) if split_qualifier(title)[1] else set()

    def rank(at: int) -> tuple[bool, int, int, str]:
        documents, told = meant[at], senses[at][0].told
        return holders.isdisjoint(documents), -len(documents), told.year or told.born or 0, min(documents)

    main, *others = sorted((at for at in range(len(senses)) if meant[at]), key=rank)
    taken = {name_key(title)}
    for at in sorted(others):
        own = next(
            own for own in _titles(split_qualifier(title)[0], senses[at]) if name_key(own) not in taken
        )
        taken.add(name_key(own))
        reason = _BY_RULE if _differ(senses[main], senses[at]) else _BY_MODEL
        yield from ((document_id, own, reason) for document_id in meant[at])


def _meant(title: str, senses: list[Sense], uses: pl.DataFrame) -> list[list[str]]:
    """The documents of each sense. One that defines nothing goes by its types and sentences, or nowhere."""
    meant = [
        [document for account in sense if _is_telling(account) for document in account.documents]
        for sense in senses
    ]
    # A sense that only a model's types set apart has no other claim to its documents.
    by_type = {d: at for at, sense in enumerate(senses) if not meant[at] for a in sense for d in a.documents}
    types = [{kind for a in sense for kind in (a.type, a.told.type)} - {UNTYPED} for sense in senses]
    clues = [_clues(sense) - {name_key(split_qualifier(title)[0])} for sense in senses]
    passing = (
        uses.filter(~pl.col("document_id").is_in([document for found in meant for document in found]))
        .group_by("document_id", maintain_order=True)
        .agg("type", said=pl.concat_str("description", "topic", separator=" ", ignore_nulls=True))
    )
    for document_id, kinds, said in passing.iter_rows():
        text = f" {name_key(' '.join(said))} "
        scores = [
            (sum(kind in own_types for kind in kinds), sum(f" {clue} " in text for clue in own_clues))
            for own_types, own_clues in zip(types, clues, strict=True)
        ]
        best = [at for at, score in enumerate(scores) if score == max(scores)]
        if by_type.get(document_id) in best:
            best = [by_type[document_id]]
        if len(best) == 1 and any(max(scores)):
            meant[best[0]].append(document_id)
    return meant


def _is_telling(account: Account) -> bool:
    return any(astuple(account.told))


def _titles(name: str, sense: Sense) -> Iterator[str]:
    qualifiers = [qualifier for account in sense[:_MOST_COMPARED] for qualifier in account.told.qualifiers()]
    qualifiers = qualifiers or [sense[0].type]
    yield from (f"{name} ({qualifier})" for qualifier in qualifiers)
    yield from (f"{name} ({qualifiers[0]}, {number})" for number in count(2))
