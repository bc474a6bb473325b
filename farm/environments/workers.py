"""Runs one of the workers' programs to its end, in another interpreter."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import farm_workers
from farm.errors import FarmError
from farm_workers.devices import CPU
from farm_workers.supervisor import environment


def run_module(
    python: str, module: str, arguments: Sequence[str | Path], env: Mapping[str, str], timeout: float
) -> None:
    with tempfile.TemporaryDirectory(prefix="farm-workers-") as name:
        library = Path(name)
        (library / "farm_workers").symlink_to(Path(farm_workers.__file__).parent)
        try:
            done = subprocess.run(
                [python, "-m", module, *arguments],
                env=environment(python, env, 1, CPU, 0, library),
                cwd=library,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=timeout,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise FarmError(f"cannot generate test models with {python}: {error}") from None
    if done.returncode:
        last = "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
        raise FarmError(f"generating test models failed: {last or f'exit status {done.returncode}'}")
