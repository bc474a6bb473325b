"""Generates canaries on a node, with a target's own transformers."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from farm.environments.workers import run_module
from farm.errors import FarmError
from farm.fleet.provision import interpreter
from farm.plan import PlannedTarget
from farm_workers.canaries import zoo


def generate(target: PlannedTarget, lock: Sequence[str], kinds: Sequence[str]) -> zoo.Zoo:
    python, _ = interpreter(target, lock)
    with tempfile.TemporaryDirectory(prefix="farm-zoo-") as scratch:
        file = Path(scratch, zoo.FILE.name)
        try:
            run_module(python, zoo.__name__, ["--to", file, "--", *kinds], target.env, target.timeout)
        except FarmError as error:
            raise FarmError(target.scrub(str(error))) from None
        return zoo.read(file)
