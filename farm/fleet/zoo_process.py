"""Generates canaries on a node, with a target's own transformers."""

import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import farm_workers
from farm.errors import FarmError
from farm.fleet.provision import interpreter
from farm.plan import PlannedTarget
from farm_workers.canaries import zoo
from farm_workers.devices import CPU
from farm_workers.supervisor import environment


def generate(target: PlannedTarget, lock: Sequence[str], kinds: Sequence[str]) -> zoo.Zoo:
    python, _ = interpreter(target, lock)
    with tempfile.TemporaryDirectory(prefix="farm-zoo-") as name:
        library, file = Path(name), Path(name, zoo.FILE.name)
        (library / "farm_workers").symlink_to(Path(farm_workers.__file__).parent)
        try:
            done = subprocess.run(
                [python, "-m", zoo.__name__, "--to", file, "--", *kinds],
                env=environment(python, target.env, 1, CPU, 0, library),
                cwd=library,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=target.timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise FarmError(f"cannot generate canaries with {python}: {error}") from None
        if done.returncode:
            last = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
            raise FarmError(f"generating canaries failed: {target.scrub(last)}")
        return zoo.read(file)
