"""Runs an inquiry's forms in one environment on this node, with the modules captured."""

import json
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from farm.diagnose.explain.inquiry import Form
from farm.diagnose.explain.rounding import floats
from farm.diagnose.setups import Setup
from farm.engines import traits
from farm.errors import FarmError
from farm.fleet.assignment import Assignment, Item
from farm.fleet.engine_process import EngineDied, EngineProcess
from farm.fleet.provision import Obstacle, provision
from farm.fleet.scoring import loads_for
from farm.logits import DTYPES
from farm.plan import Prompt
from farm.verdict.rules.pairing import Floats
from farm_workers import capture, interface
from farm_workers.spool import Message

_ASK_VERSION = "import importlib.metadata, sys; print(importlib.metadata.version(sys.argv[1]))"


@dataclass(frozen=True)
class Ready:
    """An environment and a model's files, on this node."""

    python: str
    files: interface.Model


@dataclass
class Pass:
    """The forms at one dtype."""

    folder: Path
    #: By form: its rows at the form's positions.
    logits: dict[int, Floats] = field(default_factory=dict)
    problem: str | None = None
    precision: str = ""
    software: dict[str, str] = field(default_factory=dict)


def prepare(setup: Setup) -> Ready:
    """The run's own environment. One that has been upgraded in place is built again at the run's release."""
    target, package = setup.target, str(traits(setup.target.engine).package)
    released = not {"engine_source", "engine_commit"} & setup.software.keys()
    if (
        released
        and not target.packages
        and (not target.python or _version_in(target.python, package) != setup.version)
    ):
        target = replace(target, python=None, packages=(f"{package}=={setup.version}",))
    provisions = provision(Assignment(target, setup.lock, 1, {setup.model.name: setup.model}, {}, ()))
    files = provisions.files[setup.model.name]
    if isinstance(files, Obstacle):
        raise FarmError(f"cannot prepare {setup} again: {files.cause}")
    return Ready(provisions.python, files)


def run_passes(
    setup: Setup,
    ready: Ready,
    forms: list[Form],
    path: str,
    dtypes: list[str | None],
    threads: int,
    folder: Path,
) -> list[Pass]:
    """One for each dtype, in one process. The first form's modules are captured into `folder`."""
    folder.mkdir()
    (folder / capture.POSITIONS).write_text(json.dumps(forms[0].positions))
    prompts = list(dict.fromkeys(ids for form in forms for ids in (form.ids, *form.others)))
    model = replace(setup.model, prompts=tuple(Prompt(slot, ids) for slot, ids in enumerate(prompts)))
    slots = [tuple(map(prompts.index, (form.ids, *form.others))) for form in forms]
    items = tuple(
        Item(number * len(forms) + place, model.name, path, slots[place], 0, dtype=dtype)
        for number, dtype in enumerate(dtypes)
        for place in range(len(forms))
    )
    env = setup.target.env | {capture.FOLDER_VARIABLE: str(folder)}
    engine = str(traits(setup.target.engine).capturing_engine)
    target = replace(setup.target, engine=engine, dtype=None, env=env)
    assignment = Assignment(target, (), threads, {model.name: model}, {}, items)
    passes = [Pass(folder / capture.subfolder(dtype)) for dtype in dtypes]
    with EngineProcess(
        ready.python, target, threads, loads_for(assignment, items, {model.name: ready.files})
    ) as process:
        try:
            _follow(process, passes, forms, slots)
        except EngineDied as death:
            for one in passes:
                one.problem = one.problem or str(death)
    return passes


def _follow(
    process: EngineProcess, passes: list[Pass], forms: list[Form], slots: list[tuple[int, ...]]
) -> None:
    rows: list[Floats] = []
    while (message := process.receive()).kind != "done":
        fields = message.fields
        number, place = divmod(fields["key"] if "key" in fields else fields["keys"][0], len(forms))
        if message.kind == "loading":
            passes[number].software = fields["software"]
        elif message.kind == "begin":
            rows = []
        elif message.kind == "block" and fields["slot"] == slots[place][0]:
            rows.append(_wanted_rows(message, forms[place]))
        elif message.kind == "scored":
            passes[number].logits[place] = np.concatenate(rows)
            passes[number].precision = fields["precision"]
        elif message.kind in ("error", "skipped"):
            passes[number].problem = passes[number].problem or process.scrub(fields["reason"])


def _wanted_rows(block: Message, form: Form) -> Floats:
    start = block.fields["start"]
    values = np.frombuffer(block.payload, DTYPES[block.fields["dtype"]]).reshape(block.fields["shape"])
    return floats(values[[p - start for p in form.positions if start <= p < start + len(values)]])


def _version_in(python: str, package: str) -> str | None:
    try:
        return subprocess.run(
            [python, "-c", _ASK_VERSION, package], capture_output=True, text=True, timeout=120
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return None
