"""Runs an inquiry's forms in one environment on this node, with the modules captured."""

import json
import subprocess
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from farm.diagnose.explain.inquiry import Form
from farm.diagnose.explain.ruler import floats
from farm.diagnose.setups import Setup
from farm.engines import traits
from farm.errors import FarmError, Obstacle
from farm.fleet.engine_process import request_for, run_engine
from farm.fleet.provision import provision
from farm.plan import PlannedPrompt, PlannedTarget
from farm.verdict.rules.pairing import Floats
from farm_workers import capture, interface
from farm_workers.blocks import values_of
from farm_workers.protocol import Begin, Block, Failed, Loading, Message, Order, Scored

#: A build for other hardware may be published under another name, with the same module.
_ASK_VERSION = """
import importlib.metadata as m, sys
try:
    print(m.version(sys.argv[1]))
except m.PackageNotFoundError:
    print(m.version(m.packages_distributions()[sys.argv[1]][0]))
"""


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
    settings: dict[str, str] = field(default_factory=dict)


def prepare(setup: Setup) -> Ready:
    """The run's own environment. One that has been upgraded in place is built again at the run's release."""
    target, package = setup.target, str(traits(setup.target.engine).package)
    released = not {"engine_source", "engine_commit"} & setup.software.keys()
    if released and not target.packages and not (target.python and _still_has(target.python, package, setup)):
        target = replace(target, python=None, packages=(f"{package}=={setup.version}",))
    return provided(setup, target)


def provided(setup: Setup, target: PlannedTarget) -> Ready:
    provisions = provision(target, setup.lock, {setup.model.name: setup.model})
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
    imitation: Mapping[str, Any] | None = None,
) -> list[Pass]:
    """One for each dtype, in one process. The first form's modules are captured into `folder`.

    `imitation` has further fields for the first dtype's orders.
    """
    folder.mkdir()
    (folder / capture.POSITIONS).write_text(json.dumps(forms[0].positions))
    prompts = list(dict.fromkeys(ids for form in forms for ids in (form.ids, *form.others)))
    model = replace(setup.model, prompts=tuple(PlannedPrompt(slot, ids) for slot, ids in enumerate(prompts)))
    slots = [tuple(map(prompts.index, (form.ids, *form.others))) for form in forms]
    orders = [
        Order(number * len(forms) + place, model.name, path, slots[place], dtype)
        for number, dtype in enumerate(dtypes)
        for place in range(len(forms))
    ]
    orders[: len(forms)] = (replace(order, **imitation or {}) for order in orders[: len(forms)])
    env = setup.target.env | {capture.FOLDER_VARIABLE: str(folder)}
    engine = str(traits(setup.target.engine).capturing_engine)
    target = replace(setup.target, engine=engine, dtype=None, env=env)
    request, _ = request_for(target, threads, {model.name: model}, {model.name: ready.files}, orders)
    passes = [Pass(folder / capture.subfolder(dtype)) for dtype in dtypes]
    with closing(run_engine(ready.python, request)) as messages:
        _follow(messages, passes, forms, slots)
    return passes


def _follow(
    messages: Iterable[Message], passes: list[Pass], forms: list[Form], slots: list[tuple[int, ...]]
) -> None:
    """An order's key is its pass's number times the count of forms, plus its form's place."""
    rows: list[Floats] = []
    number = place = 0
    for message in messages:
        match message:
            case Loading():
                passes[message.keys[0] // len(forms)].software = message.software
            case Begin():
                rows, (number, place) = [], divmod(message.key, len(forms))
            case Block() if message.slot == slots[place][0]:
                wanted = (position - message.start for position in forms[place].positions)
                rows.append(
                    floats(values_of(message)[[row for row in wanted if 0 <= row < message.shape[0]]])
                )
            case Scored():
                passes[number].logits[place] = np.concatenate(rows)
                passes[number].precision, passes[number].settings = message.precision, message.settings
            case Failed():
                for one in (passes[key // len(forms)] for key in message.keys):
                    one.problem = one.problem or message.reason


def _still_has(python: str, package: str, setup: Setup) -> bool:
    try:
        found = subprocess.run(
            [python, "-c", _ASK_VERSION, package], capture_output=True, text=True, timeout=120
        ).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return False
    # What follows a plus names the build, which a package and its module need not both say.
    return found.partition("+")[0] == setup.version.partition("+")[0]
