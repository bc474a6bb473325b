"""Writes a model as a GGUF that loses nothing. The farm writes a tokenizer only if the converter cannot."""

from __future__ import annotations

import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from farm_workers.converter import OUR_TOKENIZER
from farm_workers.converter.inputs import complete_config, stand_in_tokenizer
from farm_workers.converter.narrowing import Lossy, narrow
from farm_workers.converter.scripts import MODEL, Declined, Scripts
from farm_workers.converter.vocabulary import add_tokenizer
from farm_workers.interface import Unsupported


def write(
    scripts: Scripts,
    folder: str,
    file: str,
    *,
    canary: bool,
    published_tokenizer: bool,
    narrow_to: str | None,
) -> None:
    """The converter gives some architectures their maker's special ids and template, whatever the files say.

    So it is asked to write only a `published_tokenizer`.
    """
    source = Path(folder)
    config = complete_config(source)
    original = shutil.copytree(source, source.with_name("original"), symlinks=True)
    if not published_tokenizer:
        stand_in_tokenizer(source, config)

    def prepare(model: Any) -> None:
        theirs = model.set_vocab if published_tokenizer else None
        model.set_vocab = partial(_set_vocabulary, model, original, theirs)
        if narrow_to:
            narrow(model.gguf_writer, narrow_to, spared)

    spared: set[str] = set()
    scripts.before_writing(prepare)
    try:
        while True:
            try:
                return scripts.run(MODEL, folder, "--outfile", file, "--model-name", "model")
            except Lossy as lossy:
                spared.update(lossy.args)
    except Declined as error:
        # No engine need run a shape that was made up for a test, or every maker's quantisation.
        if canary or config.get("quantization_config"):
            raise Unsupported(str(error)) from error
        raise


def _set_vocabulary(model: Any, folder: Path, theirs: Any) -> None:
    writer = model.gguf_writer
    before = dict(writer.kv_data[0])
    if theirs:
        with suppress(Exception):
            theirs()
            if writer.kv_data[0]["tokenizer.ggml.model"].value == "llama":
                # llama.cpp gives a model named Phi-3 quirks, which only its SentencePiece can take.
                writer.kv_data[0]["general.name"].value = str(model.hparams.get("model_type"))
            return
    writer.kv_data[0] = before
    size = writer.tensors[0]["token_embd.weight"].shape[0]
    if f"{writer.arch}.vocab_size" not in before:
        writer.add_vocab_size(size)
    if add_tokenizer(writer, folder, model.hparams, size):
        writer.add_bool(OUR_TOKENIZER, True)
    else:
        writer.add_tokenizer_model("no_vocab")
