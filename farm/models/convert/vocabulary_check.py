"""Checks that a user's GGUF gives logits for the same tokens as the model that it stands in for."""

import mmap
import struct
from pathlib import Path
from typing import Any

from gguf import GGUFValueType as Type

from farm_workers.converter.vocabulary import load_tokenizer
from farm_workers.interface import Refused
from farm_workers.model_files import read_json

_SCALARS = {
    Type.UINT8: "<B",
    Type.INT8: "<b",
    Type.UINT16: "<H",
    Type.INT16: "<h",
    Type.UINT32: "<I",
    Type.INT32: "<i",
    Type.UINT64: "<Q",
    Type.INT64: "<q",
    Type.FLOAT32: "<f",
    Type.FLOAT64: "<d",
    Type.BOOL: "<?",
}


def check_vocabulary(gguf: Path, folder: Path) -> None:
    """Raise `Refused` unless the file is a GGUF with the vocabulary of the folder's model."""
    metadata = read_metadata(gguf)
    tokens = metadata.get("tokenizer.ggml.tokens") or []
    size = len(tokens) or metadata.get(f"{metadata.get('general.architecture')}.vocab_size")
    if size is None:
        raise Refused(f"{gguf} names no vocabulary. Give the model's own GGUF, or its first part")
    config = read_json(folder / "config.json")
    expected = (config.get("text_config") or {}).get("vocab_size") or config.get("vocab_size")
    mismatch = f"the vocabulary of {gguf} does not match the model's"
    fix = "Give a GGUF that was made from this model"
    if expected is not None and size != expected:
        raise Refused(f"{mismatch}: it has {size} tokens, and the model {expected}. {fix}")
    if not (folder / "tokenizer.json").exists():
        return
    tokenizer = load_tokenizer(folder / "tokenizer.json")
    for index, token in enumerate(tokens):
        own = tokenizer.id_to_token(index)
        # Converters differ in how they spell a space in an added token.
        if own is not None and own.replace("▁", " ") != str(token).replace("▁", " "):
            raise Refused(f"{mismatch}: its token {index} is {token!r}, and the model's is {own!r}. {fix}")


def read_metadata(file: Path) -> dict[str, Any]:
    # gguf.GGUFReader takes seconds over a real vocabulary, and fails on tensor types newer than itself.
    try:
        with file.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
            magic, version, _, count = struct.unpack("<4sIQQ", data.read(24))
            if magic != b"GGUF" or version not in (2, 3):
                raise ValueError("it does not start like one of version 2 or 3")
            return {_value(data, Type.STRING): _value(data, _value(data, Type.UINT32)) for _ in range(count)}
    except OSError as error:
        raise Refused(f"cannot read {file}: {error.strerror}") from error
    except (ValueError, KeyError, OverflowError, RecursionError, struct.error) as error:
        raise Refused(f"{file} is not a GGUF file, or is cut short: {error}") from error


def _value(data: mmap.mmap, kind: Type) -> Any:
    if kind == Type.STRING:
        size = _value(data, Type.UINT64)
        if size > len(data) - data.tell():
            raise ValueError("a string runs past its end")
        return data.read(size).decode(errors="replace")
    if kind == Type.ARRAY:
        item, count = _value(data, Type.UINT32), _value(data, Type.UINT64)
        if count > len(data) - data.tell():
            raise ValueError("an array runs past its end")
        return [_value(data, item) for _ in range(count)]
    layout = _SCALARS[kind]
    return struct.unpack(layout, data.read(struct.calcsize(layout)))[0]
