"""Writes the few requests that show a traffic run's faults, with a script that sends them again."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

from farm import models
from farm.diagnose.explain.replay import CALLS, GGUF, zipped_calls
from farm.diagnose.explain.reproducer import MODEL_FOLDER, public_settings
from farm.diagnose.setups import Setup
from farm.diagnose.traffic.shrinking import ShrunkFault, TrafficExplanation
from farm.plan import SEEDED
from farm_workers.interface import Model
from farm_workers.traffic.records import TrafficAudit
from farm_workers.traffic.reproducer import TRACE
from farm_workers.traffic.shrink import has_adapters

SCRIPT = "replay.py"
_SCRIPT = f'''"""Sends the requests in {TRACE}, and exits with 1 if a reply is still wrong. See README.md."""

import os
import sys
from pathlib import Path

here = Path(__file__).resolve().parent
sys.path.insert(0, str(here / "{CALLS}"))
os.environ.update({{env}})

from farm_workers.traffic.reproducer import main

sys.exit(main(here))
'''


def write_reproducer(
    folder: Path, found: TrafficExplanation, audit: TrafficAudit, setup: Setup, files: Model
) -> str:
    """Returns the bug report that goes with it. `files` are on the run's node, which may be another."""
    folder.mkdir(parents=True, exist_ok=True)
    target, model, settings = setup.target, setup.model, public_settings(setup)
    needed = {"model": files.folder, "gguf": files.gguf, "adapter": files.adapter}
    included = {}
    if model.source.kind in SEEDED:
        shutil.copytree(
            models.fetch(model.source), folder / MODEL_FOLDER, ignore=shutil.ignore_patterns(".*")
        )
        included["model"] = MODEL_FOLDER
        if files.gguf and files.gguf_converted and Path(files.gguf).is_file():
            included["gguf"] = shutil.copyfile(files.gguf, folder / GGUF).name
    lacks = [name for name, file in needed.items() if file and name not in included]
    trace = {
        "target": {"engine": target.engine, "dtype": target.dtype, "quant": target.quant}
        | {"device": target.device, "gpus": target.gpus, "threads": int(setup.settings.get("threads", 1))}
        | {group: settings.get(group, {}) for group in ("options", "generate_options")},
        # Its address or command may hold names and paths that are the user's own to share.
        "is_server": bool(target.url or target.serve),
        "model": {"name": Path(model.name).name, "weights_hash": files.weights_hash}
        | {name: getattr(files, name) for name in ("vocab_size", "longest_prompt")}
        | {"gguf_converted": "gguf" in included},
        "files": included,
        "lacks": lacks,
        "adapters": has_adapters(audit),
        "faults": [_fault(fault, audit) for fault in found.faults],
    }
    (folder / TRACE).write_text(json.dumps(trace), "utf-8")
    (folder / SCRIPT).write_text(_SCRIPT.replace("{env}", repr(settings["env"])), "utf-8")
    (folder / CALLS).write_bytes(zipped_calls())
    flags = [f"--{name} PATH" for name in lacks]
    flags += ["--url URL"] if target.url else ["--serve COMMAND"] if target.serve else []
    return _report(found, " ".join(["python", SCRIPT, *flags]), settings.get("left_out", ()))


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
    lines += ["It exits with 1 if a reply is still wrong.", f"`{TRACE}` has each request in full."]
    if left_out:
        lines += [f"These settings were left out, since they may be secret: {', '.join(left_out)}."]
    return "\n".join(lines) + "\n"


def describe_fault(fault: ShrunkFault) -> list[str]:
    """As lines of Markdown that read well in a terminal too."""
    first = f"{fault.text[0].upper()}{fault.text[1:]}."
    if fault.flaky:
        return [first, f"It is flaky: it did not happen again in {fault.trials} replays."]
    count = "this request" if len(fault.requests) == 1 else f"these {len(fault.requests)} requests"
    lines = [first, f"On a fresh engine, it happens with just {count}:", ""]
    for request in fault.requests:
        when = f", once {' and '.join(map(str, request.after))} ended" if request.after else ""
        lines.append(f"- Request {request.number}{when}: {request.words}.")
    return lines
