"""A name extractor from a Hugging Face token-classification model. It needs the `ner` extra."""

from collections.abc import Iterable, Iterator
from typing import Any

import regex

Labelled = tuple[int, int, str]
"""The start and end of a token or a word, with its label, such as `B-PER`."""
# In tokens. Most models are trained on single sentences, and lose their way far into a longer window.
_LONGEST_WINDOW = 128
_TYPES = {"per": "person", "org": "organization", "loc": "place", "location": "place", "gpe": "place"}
_UNTYPED = ("misc", "")
# Models that are trained on OntoNotes tag these too.
_NO_NAMES = ("o", "cardinal", "date", "money", "ordinal", "percent", "quantity", "time")
_TAG = regex.compile(r"(?:(?P<place>[BIESLU])[-_]|(?P<place>[BI])$)?(?P<kind>.*)")
# In a script without spaces, a name may begin or end at any character.
_MID_WORD = regex.compile(r"(?V1)[[\p{L}\p{N}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}]]{2}")


class TokenClassifier:
    def __init__(self, model: str) -> None:
        """From the hub or a folder. Code that comes with a model is never run."""
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._tokenizer: Any = transformers.AutoTokenizer.from_pretrained(model, trust_remote_code=False)
        self._model, loaded = transformers.AutoModelForTokenClassification.from_pretrained(
            model, trust_remote_code=False, output_loading_info=True
        )
        if loaded["missing_keys"]:
            raise ValueError("the model is not trained for token classification")
        self._window = min(self._tokenizer.model_max_length, _LONGEST_WINDOW)

    def __call__(self, texts: list[str]) -> list[list[tuple[int, int, str | None]]]:
        return [spans_from(text, self._labelled(text)) for text in texts]

    def _labelled(self, text: str) -> list[Labelled]:
        """A long text is read in windows that overlap. Each token is judged where it has the most context."""
        import torch

        windows = self._tokenizer(
            text,
            truncation=True,
            max_length=self._window,
            stride=self._window // 4,
            return_overflowing_tokens=True,
            return_offsets_mapping=True,
        )
        best: dict[tuple[int, int], tuple[int, str]] = {}
        for ids, offsets in zip(windows["input_ids"], windows["offset_mapping"], strict=True):
            # One window at a time, so that a text's names do not depend on its neighbours' padding.
            with torch.inference_mode():
                labels = self._model(input_ids=torch.tensor([ids])).logits[0].argmax(-1).tolist()
            for position, ((start, end), label) in enumerate(zip(offsets, labels, strict=True)):
                margin = min(position, len(ids) - 1 - position)
                if text[start:end].strip() and margin > best.get((start, end), (-1,))[0]:
                    best[start, end] = margin, self._model.config.id2label[label]
        return [(start, end, label) for (start, end), (_, label) in sorted(best.items())]


def spans_from(text: str, tokens: Iterable[Labelled]) -> list[tuple[int, int, str | None]]:
    """Names from labels in the IO, BIO, BIOES or BILOU scheme."""
    spans: list[Labelled] = []
    open_kind = None
    for start, end, label in _words(text, tokens):
        place, kind = _TAG.match(label).group("place", "kind")
        kind = kind.lower()
        # A model sees no line breaks, so it may run a heading into the next paragraph.
        if kind == open_kind and place not in ("B", "S", "U") and text.count("\n", spans[-1][1], start) < 2:
            spans[-1] = spans[-1][0], end, kind
        else:
            spans.append((start, end, kind))
        open_kind = None if place in ("E", "L", "S", "U") else kind
    return [
        (start, end, None if kind in _UNTYPED else _TYPES.get(kind, kind))
        for start, end, kind in spans
        if kind not in _NO_NAMES
    ]


def _words(text: str, tokens: Iterable[Labelled]) -> Iterator[Labelled]:
    """A word has the label of its first piece, which is the only one that training looks at."""
    word = None
    for start, end, label in tokens:
        if word and (start < word[1] or (start == word[1] and _MID_WORD.match(text, start - 1))):
            word = word[0], max(end, word[1]), word[2]
            continue
        if word:
            yield word
        word = start, end, label
    if word:
        yield word
