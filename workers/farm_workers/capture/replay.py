"""The body of a reproducer that scores its prompts as the run did. It needs only the engine and numpy."""

from __future__ import annotations

import traceback
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from farm_workers.blocks import only_kept
from farm_workers.calls import CallRows, Calls
from farm_workers.interface import Prompt, Scorer, Unsupported
from farm_workers.paths import PATH_TABLE
from farm_workers.reproducing import read_case, started


def main(folder: Path) -> int:
    """1 if the logits are wrong, 0 if they are right, and 2 if there are none."""
    case, given = read_case(folder, "Compares an engine's logits with the expected ones.")
    try:
        version, found = _score(case, given)
    except Exception:
        traceback.print_exc()
        return 2
    expected = np.load(folder / "expected.npy")
    with np.errstate(invalid="ignore"):
        difference = np.where(found == expected, 0, found - expected)
        # A constant added to a row changes no probability.
        error = difference.std(axis=1).mean()
    print(f"{case['engine']} {version}")
    print(
        f"logit error {error:.3g} (largest {np.abs(difference).max():.3g}); the limit is {case['limit']:.3g}"
    )
    print("OK" if error <= case["limit"] else "MISMATCH", flush=True)
    return 0 if error <= case["limit"] else 1


def _score(case: dict[str, Any], given: dict[str, Any]) -> tuple[str, NDArray[np.float64]]:
    """The engine's version, and its logits at the case's positions."""
    prompts = [
        Prompt(tuple(each["ids"]), kept=each["kept"] and tuple(each["kept"])) for each in case["prompts"]
    ]
    with started(case, given) as (engine, model), closing(engine.load(model)) as scorer:
        rows = _rows(scorer, case["path"], case["call"], prompts, case["prompt"])
    # A call may give only the prompt's last rows.
    positions = list(prompts[case["prompt"]].on(case["path"]).positions)[-len(rows) :]
    rows = rows[[positions.index(position) for position in case["positions"]]]
    widened = (rows.astype(np.uint32) << 16).view(np.float32) if rows.dtype == np.uint16 else rows
    return engine.software()["engine_version"], widened.astype(np.float64)


def _rows(scorer: Scorer, path: str, call: str | None, prompts: list[Prompt], place: int) -> NDArray[Any]:
    method = PATH_TABLE[path].method
    assert method is not None, "an audit has no logits"
    stream = method(scorer)(prompts)
    by_call: dict[str | None, NDArray[Any]] = {}

    def listen(rows: CallRows) -> None:
        if rows.prompt == place:
            by_call[rows.call] = rows.values.copy()

    if isinstance(stream, Calls):
        stream.listener = listen
    kept = only_kept(stream, [prompt.on(path) for prompt in prompts])
    own = np.concatenate([rows.values.copy() for rows in kept if rows.prompt == place])
    if not (call and isinstance(stream, Calls)):
        return own
    if call not in stream.sources or stream.sources[call][place] is None:
        raise Unsupported(
            f"the call with {call} gave no logits: {stream.refusals.get(call, 'it is not made')}"
        )
    return by_call[stream.sources[call][place]]
