"""Makes a reproducer of the shortest form that fails, and tries it in both environments."""

import io
import json
import subprocess
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from farm.diagnose.explain.inquiry import LAST_ROWS, Inquiry
from farm.diagnose.explain.passes import Pass, Ready
from farm.diagnose.explain.ruler import Ruler, centred, rms, row_errors
from farm.diagnose.explain.script import script_for
from farm.diagnose.setups import Setup
from farm.fleet.engine_process import with_reserved_gpus
from farm.plan import SETTING_GROUPS
from farm.store.series import declared_settings
from farm.verdict.rules.pairing import Floats
from farm_workers import capture
from farm_workers.devices import DEVICES
from farm_workers.hardware import INSTRUCTION_CAPS
from farm_workers.harmless import is_harmless
from farm_workers.paths import PATH_TABLE
from farm_workers.secrets import scrub
from farm_workers.supervisor import environment

SCRIPT, SUMMARY = "reproduce.py", "README.md"
MODEL_FOLDER = "model"


@dataclass(frozen=True)
class Tried:
    """What the script did in one environment."""

    setup: Setup
    #: True if it showed the gap, False if it did not, None if it did not get that far.
    shows_gap: bool | None
    output: str


@dataclass(frozen=True)
class Reproducer:
    ids: tuple[int, ...]
    files: dict[str, bytes]
    #: None where there is no script.
    good: Tried | None = None
    bad: Tried | None = None
    #: The script's options for files that are not included, with where each file is on the node.
    lacks: dict[str, str] = field(default_factory=dict)


def make_reproducer(
    inquiry: Inquiry,
    ready: tuple[Ready, Ready],
    passes: tuple[Pass, Pass, Pass | None],
    ruler: Ruler,
    folder: Path,
) -> Reproducer:
    """`passes` are the bad one, the good one, and the good one at a finer precision."""
    bad, good, exact = passes
    done = [p for p in range(len(inquiry.forms)) if all(p in one.logits for one in passes if one)]

    def judged(place: int) -> tuple[list[int], float, float]:
        """A form's worst rows, with their ratio to rounding and that rounding in logits."""
        mine, honest, truth = (centred(one.logits[place]) for one in (bad, good, exact or good))
        rows = np.sort(np.argsort(-row_errors(mine, truth))[:LAST_ROWS])
        gap = ruler.gap(mine[rows], honest[rows], truth[rows] if exact else None)
        size = float(rms(rms(np.where(np.isfinite(truth[rows]), truth[rows], 0))))
        # The script takes the mean over rows, which is less than their RMS if only some are wrong.
        return (
            rows.tolist(),
            float(row_errors(mine, truth)[rows].mean()) / size / gap.rounding,
            gap.rounding * size,
        )

    clear = ruler.limit(judged(0)[1])
    place = next((place for place in done[1:] if judged(place)[1] > clear), 0)
    form, (rows, ratio, rounding) = inquiry.forms[place], judged(place)
    case: dict[str, Any] = _settings(inquiry) | {
        "ids": form.ids,
        "positions": [form.positions[row] for row in rows],
        "limit": rounding * ruler.margin(ratio),
    }
    if PATH_TABLE[inquiry.path].shares_state:
        calls = json.loads((bad.folder / capture.calls_file(place)).read_text())
        case["calls"] = calls[-1:] if inquiry.path == "batched" else calls
    files = {
        SCRIPT: script_for(inquiry.path).encode(),
        **data_files(case, (exact or good).logits[place][rows]),
    }
    write_files(folder, files)
    # Both get the run's own model: a reference's may be other weights.
    model = ready[1].files.folder
    on_good, on_bad = (
        try_script(setup, one.python, inquiry.threads, folder, [model], case.get("left_out", ()))
        for setup, one in zip((inquiry.good, inquiry.bad), ready, strict=True)
    )
    return Reproducer(form.ids, files, on_good, on_bad)


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        (folder / name).write_bytes(contents)


def data_files(case: dict[str, Any], expected: Floats) -> dict[str, bytes]:
    array = io.BytesIO()
    np.save(array, expected, allow_pickle=False)
    lines = ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in case.items())
    return {"case.json": f"{{\n{lines}\n}}\n".encode(), "expected.npy": array.getvalue()}


def public_settings(setup: Setup) -> dict[str, Any]:
    """The model, and those of the target's settings that are known to be harmless. It names the others."""
    target, source, declared = setup.target, setup.model.source, declared_settings(setup.target)
    settings: dict[str, Any] = {
        "hub_id": source.location if source.kind == "hub" else None,
        "revision": source.revision if source.kind == "hub" else None,
        # A model in a folder is the user's own to share, and its path is of no use to a reader.
        "folder": None if source.kind == "hub" else MODEL_FOLDER,
        "dtype": target.dtype,
        "device": DEVICES[target.device].torch,
    }
    if target.quant:
        settings["quant"] = target.quant
    left_out: list[str] = []
    for group in SETTING_GROUPS:
        if group != "generate_options" or (setup.run and setup.run.path in ("generate", "traffic")):
            # Secrets and search paths do not change logits, so a reader need not hear of them.
            relevant = {
                name: value
                for name, value in target.hide(getattr(target, group)).items()
                if f"{group}.{name}" in declared or name in INSTRUCTION_CAPS
            }
            settings[group] = _harmless_part(relevant, group, left_out)
    return settings | ({"left_out": left_out} if left_out else {})


def _harmless_part(settings: Mapping[str, Any], key: str, left_out: list[str]) -> dict[str, Any]:
    kept = {}
    for name, value in settings.items():
        if isinstance(value, Mapping):
            kept[name] = _harmless_part(value, f"{key}.{name}", left_out)
        elif is_harmless(name, value):
            kept[name] = value
        else:
            left_out.append(f"{key}.{name}")
    return kept


def _settings(inquiry: Inquiry) -> dict[str, Any]:
    settings: dict[str, Any] = public_settings(inquiry.bad) | {"threads": inquiry.threads}
    if inquiry.bad.settings.get("devices"):
        settings["options"] = {"device_map": "auto"} | settings["options"]
    if step := PATH_TABLE[inquiry.path].step:
        settings["step"] = step
    return settings


def try_script(
    setup: Setup, python: str, threads: int, folder: Path, arguments: Sequence[str], left_out: Collection[str]
) -> Tried:
    """Without the variables that were left out, since a reader will not have them either."""
    target = setup.target
    shared = {name: value for name, value in target.env.items() if f"env.{name}" not in left_out}
    env = environment(
        python, with_reserved_gpus(shared, target.gpus), threads, target.device, target.gpus, folder
    )
    try:
        done = subprocess.run(
            [python, SCRIPT, *arguments],
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=setup.target.timeout,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Tried(setup, None, type(error).__name__)
    # An engine may log before the verdict, and after it.
    lines = done.stdout.splitlines()
    end = max((at for at, line in enumerate(lines, 1) if line in ("OK", "MISMATCH")), default=0)
    outcome = lines[end - 1] == "MISMATCH" if end else None
    shown = lines[:end][-3:] if end else done.stderr.splitlines()[-1:]
    return Tried(setup, outcome, scrub(target.scrub("\n".join(shown)), env, listed=target.secrets))
