"""Questions to vectors, always by the embedder that the collection was built with."""

import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from graphrag_assets.embeddings.local import LocalEmbedder, load_embedder, named_embedder
from graphrag_assets.embeddings.model_files import find_model
from graphrag_assets.errors import GraphRAGError, UsageError, fix
from graphrag_assets.evidence.records import COUNTER
from graphrag_assets.llm.client import Client
from graphrag_assets.llm.embedder import KNOWN_TEXT, fingerprint_of, same_embedder
from graphrag_assets.llm.errors import JobFailed
from graphrag_assets.llm.openai.connection import Vectors
from graphrag_assets.locking import kept_on
from graphrag_assets.nlp.language import ENGLISH
from graphrag_assets.retrieval.question import Question, read_question
from graphrag_assets.retrieval.reader import Reader

_LONGEST = 1000
"""In tokens. The rest of a longer question is not searched for."""
_loading = threading.Lock()


class QuestionEmbedder:
    """A known text goes with each request, to show that the model's name still means the same embedder."""

    def __init__(self, reader: Reader, by_words: bool = False) -> None:
        """`by_words` embeds nothing, so that words and the graph alone find the passages."""
        self._reader, self._by_words = reader, by_words
        self._passage_agreed = False

    async def read(self, texts: Sequence[str], client: Client) -> list[Question]:
        starts, width = [COUNTER.clip(text, _LONGEST) for text in texts], self._reader.vector_width
        vectors: Vectors = np.zeros((len(texts), width), np.float32)
        questions = [read_question(*pair, self._reader) for pair in zip(starts, vectors, strict=True)]
        # A hint's words are matched as words. In the vector they would drown the subject.
        subjects = [" ".join(question.hints.subject.split()) or question.text for question in questions]
        if not texts or not width or self._by_words:
            pass
        elif client.settings.embedding_model:
            vectors = await self._from_endpoint(subjects, client)
        elif name := named_embedder(client.settings):
            vectors = self._local(name).embed(subjects)
        elif english := [at for at, question in enumerate(questions) if question.language == ENGLISH]:
            vectors[english] = self._local(None).embed([subjects[at] for at in english])
        return [replace(question, vector=vector) for question, vector in zip(questions, vectors, strict=True)]

    def _local(self, name: str | None) -> LocalEmbedder:
        return kept_on(self, "_loaded", lambda: self._load(name))

    def _load(self, name: str | None) -> LocalEmbedder:
        """A named one's files may have moved since the build, but not changed."""
        snapshot = self._reader.snapshot
        choices = snapshot.manifest.outputs["embeddings"].choices or {}
        if name and find_model(name).digest != choices.get("local_embedder"):
            raise UsageError(
                f"The files of the local_embedder {name} are not those that collection "
                f"{snapshot.collection!r} was embedded with. Name a copy of those, "
                "or run `index` to embed it with these."
            )
        # Every index of a process shares it, and its first text starts the model.
        with _loading:
            embedder = load_embedder(name)
            embedder.embed([KNOWN_TEXT])
        return embedder

    async def _from_endpoint(self, texts: list[str], client: Client) -> Vectors:
        model, known = client.settings.embedding_model, self._known()
        try:
            vectors = await client.embedder.embed([*texts, *known])
        except UsageError as error:
            raise UsageError(f"This collection's questions are embedded by {model}. " + str(error)) from None
        except JobFailed as fault:
            raise JobFailed(f"{model} could not embed the question: " + str(fault)) from None
        width = self._reader.vector_width
        if vectors.shape[1] != width:
            change = f"vectors of width {vectors.shape[1]}, and the index has {width}"
        elif not all(same_embedder(kept, fingerprint_of(vectors[-1])) for kept in known.values()):
            change = "other vectors than those in the index"
        else:
            self._passage_agreed = True
            return vectors[: len(texts)]
        raise GraphRAGError(
            f"{model} now gives {change}: the server means another model by that name. "
            + fix("Serve the old one, or index with {refresh=True} to embed everything again.")
        )

    def _known(self) -> dict[str, str]:
        """A text and the fingerprint of its vector.

        An index from before fingerprints offers its shortest passage, which is paid for only once.
        """
        reader = self._reader
        if fingerprint := reader.snapshot.manifest.outputs["embeddings"].notes.get("embedder_fingerprint"):
            return {KNOWN_TEXT: fingerprint}
        if self._passage_agreed:
            return {}
        for unit in reader.units.select(pl.col("text").str.len_bytes().arg_sort()).to_series():
            if (vector := reader.unit_vectors[unit]).any():
                text = f"{reader.document_of(unit)['title'] or ''}\n{reader.units['text'][unit]}"
                return {text: fingerprint_of(np.asarray(vector, np.float32))}
        return {}
