"""Loading a GGUF, whose config and weights transformers translates back into its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import transformers

from farm_workers.engines.transformers.support import release
from farm_workers.file_cache import gguf_facts
from farm_workers.interface import PRECISIONS, Model, Refused, Unsupported

#: The fact that says how coarse the file's weights are.
GGUF_PRECISION = "gguf_precision"
_FLOATS = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}
_LACKS = re.compile(r"(architecture|ggml type).*not supported|Unknown gguf model_type", re.I)


@contextmanager
def reading_gguf() -> Iterator[None]:
    if release() < (4, 41):
        raise Unsupported(f"transformers {transformers.__version__} reads no GGUF")
    if lacking := [name for name in ("gguf", "accelerate") if find_spec(name) is None]:
        raise Refused(
            f"transformers needs {' and '.join(lacking)} to read a GGUF. Add to the target's `packages`"
        )
    try:
        yield
    except (ValueError, NotImplementedError) as error:
        if _LACKS.search(str(error)):
            raise Unsupported(f"transformers {transformers.__version__} says: {error}") from error
        raise


def facts(model: Model) -> dict[str, str]:
    assert model.gguf
    file, coarsest = Path(model.gguf), "float32"
    if not model.gguf_converted:
        from farm_workers.converter.reading import read_tensors

        kinds = (_FLOATS.get(each.tensor_type.name, "quantised") for each in read_tensors(file).values())
        coarsest = max(kinds, key=PRECISIONS.index)
    return gguf_facts(file, Path(model.cache)) | {GGUF_PRECISION: coarsest}
