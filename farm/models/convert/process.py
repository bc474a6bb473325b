"""A process that runs llama.cpp's converter. It starts when it is first needed, and serves many models."""

import json
import os
import re
import select
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import farm_workers
from farm.environments import cache as environments
from farm.errors import FarmError
from farm.models.convert.releases import PINNED, Release
from farm.models.folder import small_files, weight_files
from farm.plan import PlannedTarget
from farm_workers import lora
from farm_workers.devices import CPU
from farm_workers.interface import Refused, Unsupported
from farm_workers.protocol import Failure
from farm_workers.supervisor import environment

#: What the converter imports, beside the node's torch. It reads configs through transformers, so that is the
#: version which the release asks for, or else this one.
_TRANSFORMERS, _PACKAGES = "transformers==4.57.6", ("sentencepiece==0.2.3", "requests==2.34.2")
_ERRORS = {Failure.UNSUPPORTED.value: Unsupported, Failure.REFUSED.value: Refused}


class Converter:
    def __init__(self, release: Release = PINNED, timeout: float = PlannedTarget.timeout) -> None:
        self.release, self._timeout = release, timeout
        self._held = ExitStack()
        self._process: subprocess.Popen[str] | None = None
        #: Why it cannot start, so that this is not tried again for every model.
        self._broken: FarmError | Refused | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._stop()

    def run(self, task: str, folder: Path, *, weights: bool = True, **arguments: Any) -> None:
        """One of the tasks of `farm_workers.converter`, on the model in `folder`."""
        process = self._process or self._start()
        assert process.stdin and process.stdout
        with _staged(folder, weights) as staged:
            with suppress(BrokenPipeError):
                request = {"task": task, "folder": staged, **arguments}
                print(json.dumps(request, default=os.path.abspath), file=process.stdin, flush=True)
            if not select.select([process.stdout], [], [], self._timeout)[0]:
                self._stop()
                raise FarmError(f"llama.cpp's converter took over {self._timeout:g} s. Raise the `timeout`")
            if not (line := process.stdout.readline()):
                last = "".join(self._log.read_text(errors="replace").strip().splitlines()[-1:])
                self._stop()
                self._broken = FarmError(f"llama.cpp's converter does not start: {last}")
                raise self._broken
        if reply := json.loads(line):
            cause = reply["cause"].replace(str(staged), str(folder))
            raise _ERRORS.get(reply["failure"], FarmError)(cause)

    def _start(self) -> subprocess.Popen[str]:
        if self._broken:
            raise self._broken
        try:
            source = self.release.folder()
            python = environments.build(environments.resolve(_packages(source))).python
        except (FarmError, Refused) as error:
            self._broken = error
            raise
        library = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="farm-converter-")))
        (library / "farm_workers").symlink_to(Path(farm_workers.__file__).parent)
        self._log = library / "log"
        # Offline and with an empty cache, nothing that a config names on the hub can be reached.
        offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(library), "HF_HUB_CACHE": str(library)}
        # Huge pages make converting a large tensor several times as quick.
        env = offline | {"THP_MEM_ALLOC_ENABLE": "1"}
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [python, "-m", "farm_workers.converter", source],
                # A process that has started threads cannot fork safely.
                env=environment(python, env, 1, CPU, 0, library),
                cwd=library,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                process_group=0,
            )
        return self._process

    def _stop(self) -> None:
        if process := self._process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(BrokenPipeError), process:
                self._process = None
        self._held.close()


def _packages(source: Path) -> list[str]:
    files = (
        source / f"requirements/requirements-convert_{part}.txt" for part in ("hf_to_gguf", "legacy_llama")
    )
    listed = "\n".join(file.read_text() for file in files if file.exists())
    pin = re.search(r"(?m)^transformers==[\d.]+$", listed)
    # Some releases cannot be imported without Mistral's library.
    return [pin[0] if pin else _TRANSFORMERS, *_PACKAGES, *re.findall("(?m)^mistral-common", listed)]


def converted_files(folder: Path) -> list[str]:
    """All that the converter is shown besides the weights. Code is left out, and so is the model card."""
    names = small_files([file.name for file in folder.iterdir() if file.is_file()])
    return sorted(n for n in names if not n.endswith((".py", ".index.json")) and n != lora.CONFIG)


@contextmanager
def _staged(folder: Path, weights: bool) -> Iterator[Path]:
    """Links to the model's files, under names that are the same wherever it lies."""
    links = {name: name for name in converted_files(folder)}
    if weights:
        shards = weight_files(folder, os.listdir(folder))
        links |= {f"model-{n:05}.safetensors" if n else "model.safetensors": s for n, s in enumerate(shards)}
    with tempfile.TemporaryDirectory(prefix="farm-converter-") as scratch:
        (staged := Path(scratch, "model")).mkdir()
        for link, name in links.items():
            (staged / link).symlink_to(folder.absolute() / name)
        yield staged
