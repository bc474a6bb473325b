"""The command that a bundle is: `python BUNDLE --out RESULT`."""

from __future__ import annotations

import argparse
import hashlib
import os
import shutil
import signal
import socket
import sys
import tempfile
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Generator, Mapping
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from farm_workers.bundle.manifest import MANIFEST, Errand, Manifest, Unfit, parse_manifest
from farm_workers.bundle.preflight import find_model, find_python
from farm_workers.bundle.result import ResultWriter
from farm_workers.bundle.supervise import carry_out
from farm_workers.spool import Message

_BAD_INPUT, _NO_ANSWER, _INTERRUPTED = 2, 3, 130


def main(bundle: Path) -> int:
    args = _parser().parse_args()
    for stop in (signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a lost terminal must go on being ignored.
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    try:
        out = args.out.absolute()
        if out.exists():
            raise Unfit(f"{out} exists already. Name a new file")
        out.parent.mkdir(parents=True, exist_ok=True)
        # Beside the result, so that it is renamed into place, and only when whole.
        with tempfile.TemporaryDirectory(prefix=".farm-bundle-", dir=out.parent) as root:
            ends = _run(bundle, Path(root), args)
            Path(root, "result").rename(out)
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
        start = {
            "bundle": hashlib.sha256(text).hexdigest(),
            "node": socket.gethostname(),
            "scored_at": datetime.now(timezone.utc).isoformat(),
        }
        result.add(Message("start", start))
        for errand, python in work:
            _say(f"{errand.name}: scoring")
            result.add(Message("target", {"name": errand.name}))
            with closing(_messages(errand, python, root)) as messages:
                for message in messages:
                    result.add(message)
                    if message.kind == "scored":
                        ends["scored"] += 1
                    elif message.kind in ("skipped", "error") and message.fields["keys"]:
                        ends[message.kind] += len(message.fields["keys"])
                        _say(f"{errand.name}: {message.kind}: {message.fields['reason']}")
        result.seal()
    return ends


def _prepare(manifest: Manifest, root: Path, args: argparse.Namespace) -> list[tuple[Errand, str]]:
    """Each chosen target with its interpreter, and with this machine's paths in its loads."""
    names = [errand.name for errand in manifest.errands]
    for name in args.target:
        if name not in names:
            raise Unfit(f"there is no target {name!r}. The targets are: {', '.join(names)}")
    pythons, given = _pairs("--python", args.python, names), _pairs("--model", args.model, manifest.weights)
    errands = [_without_gpu(errand) for errand in manifest.errands if errand.name in (args.target or names)]
    found = [find_python(errand, pythons.get(errand.name)) if errand.loads else "" for errand in errands]
    needed = {load.model.name for errand in errands for load in errand.loads if not load.model.folder}
    folders = {name: find_model(name, manifest.weights[name], given.get(name)) for name in sorted(needed)}
    for errand in errands:
        if errand.unpinned:
            _say(f"{errand.name}: using {', '.join(errand.unpinned)} as installed; a bundle installs nothing")
    return [(_placed(errand, root, folders), python) for errand, python in zip(errands, found, strict=True)]


def _pairs(flag: str, written: list[str], names: Collection[str]) -> dict[str, str]:
    pairs = {}
    for text in written:
        name, _, path = text.partition("=")
        if name not in names or not path:
            raise Unfit(f"write `{flag} {text}` as NAME=PATH. The names are: {', '.join(names) or 'none'}")
        pairs[name] = path
    return pairs


def _without_gpu(errand: Errand) -> Errand:
    if not (errand.optional and errand.loads and errand.loads[0].target.gpus) or shutil.which("nvidia-smi"):
        return errand
    keys = [order.key for load in errand.loads for order in load.orders]
    skipped = {"kind": "skipped", "keys": keys, "reason": f"{socket.gethostname()} has no GPU"}
    return replace(errand, loads=[], ended=[*errand.ended, skipped])


def _placed(errand: Errand, root: Path, folders: Mapping[str, Path]) -> Errand:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    loads = []
    for load in errand.loads:
        model = replace(
            load.model,
            folder=str(root / load.model.folder if load.model.folder else folders[load.model.name]),
            gguf=load.model.gguf and str(root / load.model.gguf),
            cache=str(root / "cache"),
        )
        threads = load.target.threads if errand.fixed_threads else min(load.target.threads, cores)
        loads.append(replace(load, model=model, target=replace(load.target, threads=threads)))
    return replace(errand, loads=loads)


def _messages(errand: Errand, python: str, root: Path) -> Generator[Message]:
    for fields in errand.ended:
        yield Message(fields["kind"], {"keys": fields["keys"], "reason": fields["reason"]})
    yield from carry_out(errand, python, root)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
