"""What is embedded: text units, entities and reports for search, and names for resolution."""

import polars as pl

from graphrag_assets.context.context import Context
from graphrag_assets.embeddings.local import uses_minilm
from graphrag_assets.embeddings.vectors import embed_texts
from graphrag_assets.nlp.language import detect, is_english
from graphrag_assets.nlp.noise import is_noise
from graphrag_assets.nlp.normalise import name_key
from graphrag_assets.nlp.outline import context_of
from graphrag_assets.tables import EMBEDDINGS, NAME_EMBEDDINGS

# The local embedder's time grows with the text, and the opening words say the most.
_LOCAL_CHARACTERS = {"entity": 140, "report": 300}


def embed_index(
    text_units: pl.DataFrame, entities: pl.DataFrame, reports: pl.DataFrame, context: Context
) -> pl.DataFrame:
    units = text_units.filter(
        pl.Series([not is_noise(text) for text in text_units["text"]], dtype=pl.Boolean)
    )
    contexts = [context_of(unit, title=False) or None for unit in units.drop("text", "outline").to_dicts()]
    units = units.with_columns(context=pl.Series(contexts, dtype=pl.String))
    headings = pl.col("findings").list.eval(pl.element().struct.field("summary")).list.join(". ")
    if not context.settings.model:
        # Such an entity's description is a sentence of its one text unit, whose vector already finds it.
        entities = entities.filter(pl.col("frequency") > 1)
        # A concept's own words say what it means, and cost a fraction of a sentence.
        is_named = pl.col("type") != "concept"
        entities = entities.with_columns(description=pl.when(is_named).then("description"))
    parts = {
        "text_unit": units.select("id", "document_id", "language", text=_joined("title", "context", "text")),
        "entity": entities.select("id", text=_joined("title", "description")),
        "report": reports.select(id="community_id", text=_joined("title", "summary", headings)),
    }
    lengths = {} if context.settings.embedding_model else _LOCAL_CHARACTERS
    items = pl.concat(
        (
            part.with_columns(pl.col("text").str.slice(0, lengths.get(kind)), kind=pl.lit(kind))
            for kind, part in parts.items()
        ),
        how="diagonal",
    )
    if uses_minilm(context.settings):
        # Entities and reports may be written in another language than their documents.
        languages = (known or detect(text) for known, text in items.select("language", "text").iter_rows())
        items = items.filter(pl.Series(map(is_english, languages), dtype=pl.Boolean))

    def describe(position: int) -> tuple[str, str | None]:
        return f"{items['kind'][position]} {items['id'][position]}", items["document_id"][position]

    vectors = embed_texts(items["text"].to_list(), describe, context)
    return EMBEDDINGS.conform(items.with_columns(vectors).drop_nulls("vector"))


def embed_names(mentions: pl.DataFrame, context: Context) -> pl.DataFrame:
    if not context.settings.model:
        return NAME_EMBEDDINGS.frame()
    spellings = mentions.filter(pl.col("target").is_null())["name"].unique().sort()
    names = sorted({name_key(name): name for name in spellings}.values())
    vectors = embed_texts(names, lambda position: (names[position], None), context, narrow=True)
    return pl.DataFrame({"name": pl.Series(names, dtype=pl.String), "vector": vectors}).drop_nulls("vector")


def _joined(*parts: str | pl.Expr) -> pl.Expr:
    return pl.concat_str(parts, separator="\n", ignore_nulls=True).str.strip_chars()
