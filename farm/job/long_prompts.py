"""Long prompts: making one, and choosing which of its rows to keep.

History is stored under a prompt's ids and kept positions, so neither may ever change.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import count

from farm import places

#: Rows around a landmark, the most telling first. Four on each side show whether a fault starts abruptly.
_AROUND = (0, -1, 1, -2, 2, -3, 3, -4)
_FIRST_POWER = 4


def kept_positions(length: int, keep: int | None, windows: Iterable[int]) -> tuple[int, ...] | None:
    """None if every row is kept.

    Up to half crowd around the model's windows and the powers of two, which are the sizes of engines' blocks
    and chunks. The rest are spread evenly.
    """
    if keep is None or length <= keep:
        return None
    powers = (1 << power for power in range(length.bit_length(), _FIRST_POWER - 1, -1))
    landmarks = [each for each in (*sorted(windows, reverse=True), *powers) if each < length]
    near = (landmark + offset for offset in _AROUND for landmark in landmarks)
    chosen = list(dict.fromkeys([length - 1, 0, *(at for at in near if 0 <= at < length)]))
    kept = set(chosen[: max(2, keep // 2)])
    others, wanted = [at for at in range(length) if at not in kept], keep - len(kept)
    kept.update(others[(2 * place + 1) * len(others) // (2 * wanted)] for place in range(wanted))
    return tuple(sorted(kept))


def passages() -> Iterator[str]:
    """The passages of prose.jsonl for ever, numbered, and in another order each time round."""
    lines = (places.shipped("jobs") / "prompts" / "prose.jsonl").read_text("utf-8").splitlines()
    texts = [record["text"] for record in map(json.loads, lines) if "text" in record]
    number = count(1)
    for turn in count():
        for text in sorted(texts, key=lambda text: hashlib.sha256(f"{turn} {text}".encode()).digest()):
            yield f"{next(number)}. {text}\n\n"


def seeded_ids(length: int, vocabulary: int) -> tuple[int, ...]:
    """For a canary, or a model that has no tokenizer."""
    stream = hashlib.shake_128(b"a long prompt").digest(4 * length)
    return tuple(
        int.from_bytes(stream[at : at + 4], "little") % vocabulary for at in range(0, len(stream), 4)
    )
