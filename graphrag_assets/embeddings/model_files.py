"""The files of a named local embedder, from a folder or the model hub, and how they are to be run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from graphrag_assets.errors import UsageError
from graphrag_assets.store.files import file_digest
from graphrag_assets.tables import content_id

_ONNX = ("onnx/model.onnx", "model.onnx", "onnx/model_quantized.onnx", "model_quantized.onnx")
_DESCRIPTIONS = (".json", ".txt", ".model")
_OTHER_RUNTIMES = ("onnx/", "openvino/", ".")
_PLAIN_MODULES = {"Transformer", "Pooling", "Normalize"}
_POOLINGS = {"pooling_mode_mean_tokens": "mean", "pooling_mode_cls_token": "cls"}
_USUAL_WINDOW = 256


@dataclass(frozen=True)
class ModelFiles:
    folder: Path
    digest: str
    """Of the files' content, which is what tells one embedder from another, whatever its name or place."""
    onnx: str | None
    """None if it needs sentence-transformers."""
    pooling: str | None
    window: int


def find_model(name: str) -> ModelFiles:
    """`name` is a folder's absolute path, or a name on the hub with an optional `@revision`."""
    if Path(name).is_absolute() and not Path(name).is_dir():
        raise UsageError(f"The local_embedder {name} is not a folder. Set it to where the model is now.")
    try:
        folder, listed = _in_folder(Path(name)) if Path(name).is_absolute() else _from_hub(name)
        if not (weights := _weights(folder, listed)):
            raise UsageError(
                f"The local_embedder {name} has no model: neither tokenizer.json with model.onnx, "
                "nor a .safetensors file."
            )
        stats = {file: (folder / file).stat() for file in sorted(_descriptions(listed) + weights)}
        digest = _digest(folder, tuple((file, s.st_size, s.st_mtime_ns) for file, s in stats.items()))
        window = _json(folder, "sentence_bert_config.json").get("max_seq_length") or _USUAL_WINDOW
        return ModelFiles(
            folder, digest, weights[0] if weights[0] in _ONNX else None, _pooling(folder), window
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"The files of the local_embedder {name} cannot be read: {error}.") from None


def _in_folder(folder: Path) -> tuple[Path, list[str]]:
    paths = (path for pattern in ("*", "*/*") for path in folder.glob(pattern) if path.is_file())
    return folder, [path.relative_to(folder).as_posix() for path in paths]


def _from_hub(name: str) -> tuple[Path, list[str]]:
    """The hub is asked only the first time, so the model stays the same and works offline."""
    from huggingface_hub import cached_assets_path, constants, model_info, snapshot_download

    repository, _, revision = name.partition("@")
    # The hub's cache does not say whether it holds all of a model.
    record = cached_assets_path("graphrag-assets", "embedders") / f"{content_id(name)}.json"
    if record.exists():
        place, files = json.loads(record.read_bytes())
        if all((Path(constants.HF_HUB_CACHE, place) / file).exists() for file in files):
            return Path(constants.HF_HUB_CACHE, place), files
    try:
        about = model_info(repository, revision=revision or None)
        listed = [file.rfilename for file in about.siblings or ()]
        files = _descriptions(listed)
        folder = Path(snapshot_download(repository, revision=about.sha, allow_patterns=files))
        files += _weights(folder, listed)
        snapshot_download(repository, revision=about.sha, allow_patterns=files)
    except Exception as error:
        raise UsageError(
            f"The local_embedder {name} is not a folder, and the model hub did not give it "
            f"({type(error).__name__}). Check the name, connect once, or name a folder that holds the model."
        ) from None
    record.write_text(json.dumps([folder.relative_to(constants.HF_HUB_CACHE).as_posix(), files]))
    return folder, files


def _descriptions(listed: Sequence[str]) -> list[str]:
    return [file for file in listed if file.endswith(_DESCRIPTIONS) and not file.startswith(_OTHER_RUNTIMES)]


def _weights(folder: Path, listed: Sequence[str]) -> list[str]:
    """One ONNX file, if that and a plain pooling are the whole model."""
    modules = {module["type"].rpartition(".")[2] for module in _json(folder, "modules.json")}
    if "tokenizer.json" in listed and modules <= _PLAIN_MODULES and _pooling(folder):
        for file in _ONNX:
            if file in listed and not {f"{file}_data", f"{file}.data"}.intersection(listed):
                return [file]
    safe = [file for file in listed if file.endswith(".safetensors")]
    return safe or [file for file in listed if file.endswith("pytorch_model.bin")]


def _pooling(folder: Path) -> str | None:
    """`mean` or `cls`, or None for any other."""
    config = _json(folder, "1_Pooling/config.json")
    modes = [_POOLINGS.get(key, on) for key, on in config.items() if key.startswith("pooling_mode") and on]
    return next((mode for mode in ("mean", "cls") if (modes or ["mean"]) == [mode]), None)


def _json(folder: Path, file: str) -> Any:
    return json.loads((folder / file).read_bytes()) if (folder / file).exists() else {}


@lru_cache(maxsize=16)
def _digest(folder: Path, stamps: tuple[tuple[str, int, int], ...]) -> str:
    return content_id([(file, file_digest(folder / file)) for file, *_ in stamps])
