"""Questions to vectors, always by the embedder that the collection was built with."""

from collections.abc import Sequence

import numpy as np

from graphrag_assets.errors import GraphRAGError, UsageError
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.endpoint import endpoint_for
from graphrag_assets.llm.faults import JobFailed
from graphrag_assets.llm.minilm import load_minilm
from graphrag_assets.query.question import Question, read_question
from graphrag_assets.query.reader import Reader
from graphrag_assets.query.records import COUNTER

_LONGEST = 1000


async def read_questions(texts: Sequence[str], reader: Reader, client: Client) -> list[Question]:
    width, model = reader.unit_vectors.shape[1], client.settings.embedding_model
    starts = [COUNTER.clip(text, _LONGEST) for text in texts]
    if not texts or not width:
        vectors = np.zeros((len(texts), width), np.float32)
    elif not model:
        vectors = load_minilm().embed(starts)
    else:
        try:
            endpoint_for(client.settings, embeddings=True)
            vectors, _ = await client.embed(starts)
        except UsageError as error:
            raise UsageError(f"This collection's questions are embedded by {model}. {error}") from None
        except JobFailed as fault:
            raise JobFailed(f"{model} could not embed the question: {fault}") from None
    if vectors.shape[1] != width:
        raise GraphRAGError(
            f"{model} now gives vectors of width {vectors.shape[1]}, and the index has {width}: "
            "the server means another model by that name. "
            "Serve the old one, or index again under a new --embedding-model."
        )
    return [read_question(text, vector, reader) for text, vector in zip(starts, vectors, strict=True)]
