"""Writes the few requests that show a traffic run's faults, with a script that sends them again."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from farm import models
from farm.diagnose.explain.replay import GGUF, as_loaded, model_case, script_files, target_case
from farm.diagnose.explain.reproducer import MODEL_FOLDER, write_files
from farm.diagnose.setups import Setup
from farm.diagnose.traffic.shrinking import ShrunkFault, TrafficExplanation
from farm.plan import SEEDED
from farm_workers.interface import Model
from farm_workers.reproducing import CASE
from farm_workers.traffic.records import TrafficAudit
from farm_workers.traffic.shrink import MOST_TRIALS, has_adapters

SCRIPT = "replay.py"
_PURPOSE = f"Sends the requests in {CASE}, and exits with 1 if a reply is still wrong."


def write_reproducer(
    folder: Path, found: TrafficExplanation, audit: TrafficAudit, setup: Setup, files: Model
) -> str:
    """Returns the bug report that goes with it. `files` are on the run's node, which may be another."""
    target, source, files = setup.target, setup.model.source, as_loaded(setup, files)
    contents = script_files(SCRIPT, _PURPOSE, "farm_workers.traffic.reproducer")
    needed = {"model": files.folder, "gguf": files.gguf, "adapter": files.adapter}
    included: dict[str, str | None] = {name: None for name, file in needed.items() if file}
    if source.kind in SEEDED:
        shutil.copytree(models.fetch(source), folder / MODEL_FOLDER, ignore=shutil.ignore_patterns(".*"))
        included["model"] = MODEL_FOLDER
        if files.gguf and not setup.model.gguf and Path(files.gguf).is_file():
            included["gguf"], contents[GGUF] = GGUF, Path(files.gguf).read_bytes()
    seeded = {
        f"adapter-{version}.gguf": file.read_bytes()
        for version, file in enumerate(map(Path, files.seeded_ggufs))
        if file.is_file()
    }
    case = target_case(setup) | model_case(files, included)
    case |= {
        # Its address or command may hold names and paths that are the user's own to share.
        "is_server": bool(target.url or target.serve),
        "seeded_ggufs": list(seeded),
        "adapters": has_adapters(audit),
        "faults": [_fault(fault, audit) for fault in found.faults],
    }
    write_files(folder, contents | seeded | {CASE: json.dumps(case).encode()})
    lacks = (name for name, file in included.items() if not (file or (name == "model" and case["hub_id"])))
    flags = [f"--{name} PATH" for name in lacks]
    flags += ["--url URL"] if target.url else ["--serve COMMAND"] if target.serve else []
    return _report(found, " ".join(["python", SCRIPT, *flags]), case.get("left_out", ()))


def _fault(fault: ShrunkFault, audit: TrafficAudit) -> dict[str, Any]:
    """A flaky one keeps the whole trace."""
    kept = [audit.exchanges[request.number] for request in fault.requests] or audit.exchanges
    return {"text": fault.text, "witness": asdict(fault.witness), "exchanges": list(map(asdict, kept))}


def _report(found: TrafficExplanation, command: str, left_out: Any) -> str:
    lines = [f"# Wrong replies from {found.bad.engine} {found.bad.engine_version}", ""]
    lines += [f"The model is {Path(found.model).name}, on {found.hardware}."]
    for fault in found.faults:
        lines += ["", f"## {fault.fault.capitalize()}", "", *describe_fault(fault)]
    lines += ["", "## To see it", "", f"Run `{command}` where the engine is installed."]
    lines += ["It exits with 1 if a reply is still wrong.", f"`{CASE}` has each request in full."]
    if left_out:
        lines += [f"These settings were left out, since they may be secret: {', '.join(left_out)}."]
    return "\n".join(lines) + "\n"


def describe_fault(fault: ShrunkFault) -> list[str]:
    """As lines of Markdown that read well in a terminal too."""
    first = f"{fault.text[0].upper()}{fault.text[1:]}."
    if fault.flaky:
        return [first, f"It is flaky: it did not happen again in {fault.trials} replays."]
    count = "this request" if len(fault.requests) == 1 else f"these {len(fault.requests)} requests"
    found = f"On a fresh engine, it happens with just {count}:"
    if fault.trials == MOST_TRIALS:
        found = (
            f"The search stopped after {fault.trials} replays. On a fresh engine, it happened with {count}:"
        )
    lines = [first, found, ""]
    for request in fault.requests:
        when = f", once {' and '.join(map(str, request.after))} ended" if request.after else ""
        lines.append(f"- Request {request.number}{when}: {request.words}.")
    return lines
