"""The command that a bundle is: `python BUNDLE --out RESULT`."""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import signal
import socket
import sys
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone
from itertools import chain
from pathlib import Path

from farm_workers.bundle.formats import (
    MANIFEST,
    Manifest,
    PackedTarget,
    ResultStart,
    ResultWriter,
    TargetStart,
    parse_manifest,
)
from farm_workers.bundle.preflight import Unfit, find_model, find_python
from farm_workers.devices import DEVICES, cards
from farm_workers.fingerprints import Masking, filled, lacking
from farm_workers.protocol import Failed, Failure, Restarted, Scored
from farm_workers.reaper import Reaper, interrupt_on
from farm_workers.secrets import DISTINCTIVE, secret_values
from farm_workers.supervisor import Supervisor

_BAD_INPUT, _NO_ANSWER, _INTERRUPTED = 2, 3, 130
#: A machine may have AMD's cards without the Python package that finds them.
_GPU_TOOLS = ("amd-smi", "rocm-smi")


def main(bundle: Path) -> int:
    args = _parser().parse_args()
    interrupt_on(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    try:
        out = args.out.absolute()
        if out.exists():
            raise Unfit(f"{out} exists already. Name a new file")
        out.parent.mkdir(parents=True, exist_ok=True)
        # Beside the result, so that it is renamed into place, and only when whole.
        with Reaper(".farm-bundle-", out.parent) as reaper:
            ends = _run(bundle, reaper.folder, args)
            (reaper.folder / "result").rename(out)
    except (Unfit, OSError) as error:
        _say(f"{bundle.name}: {error}")
        return _BAD_INPUT if isinstance(error, Unfit) else _NO_ANSWER
    except KeyboardInterrupt:
        _say("interrupted")
        return _INTERRUPTED
    tally = ", ".join(f"{count} {kind}" for kind, count in ends.items())
    print(f"Wrote {args.out}: {tally}. Judge it where it was packed: farm bundle import {out.name}")
    return _NO_ANSWER if ends["error"] or not ends["scored"] else 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Score a logit-farm job on this machine.")
    parser.add_argument("--out", type=Path, required=True, metavar="RESULT", help="the file to write")
    for flag, metavar, summary in (
        ("--target", "NAME", "run only this target"),
        ("--model", "NAME=FOLDER", "where a model's files are"),
        ("--python", "TARGET=PATH", "the interpreter for a target"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=f"{summary}; repeatable")
    return parser


def _run(bundle: Path, root: Path, args: argparse.Namespace) -> Counter[str]:
    try:
        with zipfile.ZipFile(bundle) as archive:
            archive.extractall(root)
            text = archive.read(MANIFEST)
    except (zipfile.BadZipFile, zlib.error, KeyError, EOFError) as error:
        raise Unfit(f"this bundle is damaged ({error}). Copy it again") from None
    work = _prepare(parse_manifest(text), root, args)
    ends: Counter[str] = Counter()
    with (root / "result").open("wb") as file:
        result = ResultWriter(file)
        now = datetime.now(timezone.utc).isoformat()
        result.add(ResultStart(hashlib.sha256(text).hexdigest(), socket.gethostname(), now))
        for target, python in work:
            _say(f"{target.name}: scoring")
            result.add(TargetStart(target.name))
            # This process imports the package from inside the zip file, which the engine's cannot link to.
            supervisor = Supervisor(python, package=root / "farm_workers", scratch=root)
            with closing(supervisor.run(target.request)) as messages:
                for message in chain(target.failed, messages):
                    result.add(message)
                    match message:
                        case Scored():
                            ends["scored"] += 1
                        case Failed():
                            state = "skipped" if message.failure is Failure.UNSUPPORTED else "error"
                            ends[state] += len(message.keys)
                            _say(f"{target.name}: {state}: {message.reason}")
                        case Restarted():
                            _say(f"{target.name}: {message.reason}; trying again")
        result.seal()
    return ends


def _prepare(manifest: Manifest, root: Path, args: argparse.Namespace) -> list[tuple[PackedTarget, str]]:
    """Each chosen target with its interpreter, and with this machine's paths in its request."""
    names = [target.name for target in manifest.targets]
    for name in args.target:
        if name not in names:
            raise Unfit(f"there is no target {name!r}. The targets are: {', '.join(names)}")
    pythons, given = _pairs("--python", args.python, names), _pairs("--model", args.model, manifest.weights)
    targets = [_skip_without_gpu(one) for one in manifest.targets if one.name in (args.target or names)]
    targets = [_with_values(one) if one.request.orders else one for one in targets]
    found = [find_python(one, pythons.get(one.name)) if one.request.orders else "" for one in targets]
    needed = {name for one in targets for name, model in one.request.models.items() if not model.folder}
    folders = {name: find_model(name, manifest.weights[name], given.get(name)) for name in sorted(needed)}
    for target in targets:
        if target.unpinned:
            _say(f"{target.name}: using {', '.join(target.unpinned)} as installed; a bundle installs nothing")
    return [(_placed(target, root, folders), python) for target, python in zip(targets, found, strict=True)]


def _pairs(flag: str, written: list[str], names: Collection[str]) -> dict[str, str]:
    pairs = {}
    for text in written:
        name, _, path = text.partition("=")
        if name not in names or not path:
            raise Unfit(f"write `{flag} {text}` as NAME=PATH. The names are: {', '.join(names) or 'none'}")
        pairs[name] = path
    return pairs


def _skip_without_gpu(target: PackedTarget) -> PackedTarget:
    request = target.request
    if not (target.optional and request.orders and request.target.gpus):
        return target
    own_driver = request.env.keys() & set(DEVICES[request.target.device].driver_variables)
    if own_driver or cards(request.target.device) or any(map(shutil.which, _GPU_TOOLS)):
        return target
    keys = tuple(order.key for order in request.orders)
    skipped = Failed(keys, Failure.UNSUPPORTED, f"{socket.gethostname()} has no GPU")
    return replace(target, request=replace(request, orders=(), models={}), failed=[*target.failed, skipped])


def _with_values(target: PackedTarget) -> PackedTarget:
    """A value that the bundle has only a fingerprint of comes from the variable of its name."""
    request = target.request
    known = secret_values(os.environ, request.secrets, DISTINCTIVE)
    settings = filled(request.settings(), Masking(request.secrets, request.harmless, known), None, os.environ)
    if keys := lacking(settings):
        raise Unfit(
            f"{target.name} needs `{keys[0]}`, which the bundle does not hold. "
            f"Set the variable {keys[0].rpartition('.')[2]} to the value that the job has"
        )
    env = settings.pop("env")
    return replace(target, request=replace(request, target=replace(request.target, **settings), env=env))


def _placed(target: PackedTarget, root: Path, folders: Mapping[str, Path]) -> PackedTarget:
    request = target.request
    models = {
        name: replace(
            model,
            folder=str(root / model.folder if model.folder else folders[name]),
            gguf=model.gguf and str(root / model.gguf),
            cache=str(root / "cache"),
        )
        for name, model in request.models.items()
    }
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = request.target.threads if target.fixed_threads else min(request.target.threads, cores)
    request = replace(request, models=models, target=replace(request.target, threads=threads))
    return replace(target, request=request)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
