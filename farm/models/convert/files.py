"""What the converter makes, each made once and kept in the cache."""

import shutil
from pathlib import Path
from typing import Any

from farm import places
from farm.models.convert.process import Converter, converted_files
from farm.models.convert.releases import Release
from farm.plan import content_hash
from farm_workers.cache_names import name_of, note_use
from farm_workers.canaries import tokenizer
from farm_workers.file_cache import once, sha256
from farm_workers.interface import Unsupported
from farm_workers.model_files import read_json

#: Raise this when the farm's own part would give other bytes. Other bytes start new series.
_VERSION = 3
_NARROW = "-16"


def gguf_for(
    converter: Converter, folder: Path, weights_hash: str, *, canary: bool = False, to_quantise: bool = False
) -> Path:
    """The model as a GGUF, in float32 unless it is `to_quantise`. Raises `Unsupported` or `Refused`."""
    file = converted_place(converter.release, folder, weights_hash, to_quantise=to_quantise)
    if reason := why_declined(file, canary=canary):
        raise Unsupported(reason)
    how: dict[str, Any] = {
        "canary": canary,
        "published_tokenizer": _has_published_tokenizer(folder),
        "narrow_to": narrow_type(folder) if to_quantise else None,
    }
    try:
        return once(file, lambda draft: converter.run("model", folder, file=draft, **how))
    except Unsupported as error:
        reason = str(error)
        once(_refusal(file, canary), lambda draft: draft.write_text(reason))
        raise


def _has_published_tokenizer(folder: Path) -> bool:
    if (file := folder / "tokenizer.json").exists():
        return file.read_bytes() != tokenizer.files()[file.name]
    return any(name.startswith(("tokenizer.", "vocab.", "tekken.")) for name in converted_files(folder))


def converted_place(release: Release, folder: Path, weights_hash: str, *, to_quantise: bool = False) -> Path:
    files = [(name, sha256(folder / name)) for name in converted_files(folder)]
    key = content_hash([_VERSION, release.version, weights_hash, files])
    wide, narrow = (places.cache_dir() / "gguf" / f"{key[:32]}{end}.gguf" for end in ("", _NARROW))
    # Quantised files are kept under the hash of their source, so whichever was there first stays in use.
    is_narrow = to_quantise and narrow_type(folder) and (narrow.exists() or not wide.exists())
    return narrow if is_narrow else wide


def narrow_type(folder: Path) -> str | None:
    """The model's own type, if it has 16 bits."""
    config = read_json(folder / "config.json")
    named = (
        each.get(key)
        for each in (config, config.get("text_config") or {})
        for key in ("dtype", "torch_dtype")
    )
    return next((name for name in named if name in ("bfloat16", "float16")), None)


def why_declined(file: Path, *, canary: bool) -> str | None:
    """What the converter said, if it has been asked for this file and the model is to be skipped."""
    note = _refusal(file, canary)
    return note.read_text() if note.exists() else None


def _refusal(file: Path, canary: bool) -> Path:
    return places.cache_dir() / "declined" / f"{file.stem.removesuffix(_NARROW)}{'-canary' * canary}"


def adapter_gguf(converter: Converter, adapter: Path, folder: Path, weights_hash: str) -> Path:
    """`weights_hash` is that of the model with this adapter."""
    key = content_hash([_VERSION, converter.release.version, weights_hash])
    return once(
        places.cache_dir() / "gguf" / f"adapter-{key[:32]}.gguf",
        lambda draft: converter.run("adapter", folder, weights=False, adapter=adapter, file=draft),
    )


def trace_of(converter: Converter, gguf: Path, digest: str, folder: Path, weights_hash: str) -> Path:
    """Where the GGUF's weights belong under the config in `folder`, so that its own settings play no part.

    `folder` has the weights that the GGUF was made from, unless the GGUF is the model.
    """

    def write(draft: Path) -> None:
        draft.mkdir()
        converter.run("inverse", folder, weights=digest != weights_hash, gguf=gguf, out=draft)

    cache, place = places.cache_dir(), trace_place(digest, weights_hash)
    return note_use(cache, once(place, write), name_of(cache, gguf) or gguf.name)


def dequantised_folder(converter: Converter, gguf: Path, digest: str, folder: Path) -> Path:
    """A lone GGUF as a checkpoint in float32, for an engine that cannot follow a trace."""

    def write(draft: Path) -> None:
        draft.mkdir()
        for name in converted_files(folder):
            shutil.copyfile(folder / name, draft / name)
        trace = trace_of(converter, gguf, digest, folder, digest)
        converter.run("checkpoint", folder, weights=False, gguf=gguf, trace=trace, out=draft)

    cache, place = places.cache_dir(), dequantised_place(digest, digest)
    return note_use(cache, once(place, write), name_of(cache, gguf) or gguf.name)


def dequantised_place(digest: str, weights_hash: str) -> Path:
    return places.cache_dir() / "dequantised" / content_hash([_VERSION, digest, weights_hash])[:32]


def trace_place(digest: str, weights_hash: str) -> Path:
    return places.cache_dir() / "traces" / dequantised_place(digest, weights_hash).name
