"""The body of a traffic reproducer's `replay.py`. It needs only the engine and numpy."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from farm_workers import engines
from farm_workers.interface import Model, Refused, Target, Unsupported
from farm_workers.traffic.options import describe
from farm_workers.traffic.records import exchange_of
from farm_workers.traffic.shrink import Witness, replay

TRACE = "trace.json"


def main(folder: Path) -> int:
    """1 if a fault shows, 0 if none does, and 2 if the requests could not be sent."""
    trace = json.loads((folder / TRACE).read_bytes())
    parser = argparse.ArgumentParser(description="Sends a few requests, and says if a reply is still wrong.")
    for name, what in (("model", "the model's folder"), ("gguf", "its GGUF"), ("adapter", "its adapter")):
        included = trace["files"].get(name)
        parser.add_argument(
            f"--{name}",
            help=what,
            default=included and str(folder / included),
            required=name in trace["lacks"],
        )
    parser.add_argument("--url", help="a running server")
    parser.add_argument("--serve", help="the command that starts a server")
    given = parser.parse_args()
    if trace["is_server"] and not (given.url or given.serve):
        parser.error("give --url or --serve")
    target = Target(**trace["target"], url=given.url, serve=None if given.url else given.serve)
    shown = False
    with tempfile.TemporaryDirectory() as cache:
        files = {"folder": given.model, "gguf": given.gguf, "adapter": given.adapter, "cache": cache}
        model = Model(**trace["model"], **files)
        for fault in trace["faults"]:
            known = {each.ask.number: each for each in map(exchange_of, fault["exchanges"])}
            witness = Witness(**fault["witness"])
            try:
                again = replay(engines.start(target), model, list(known.values()), adapters=trace["adapters"])
            except (Refused, Unsupported) as error:
                parser.exit(2, f"{error}\n")
            for number, each in again.items():
                print(f"request {number}: {describe(each.ask)}")
                print(
                    "  ", each.reply.error or [choice.tokens or choice.text for choice in each.reply.choices]
                )
            is_wrong = witness.shows(known[witness.request], again[witness.request])
            print(f"{'WRONG, as before' if is_wrong else 'Not seen this time'}: {fault['text']}\n")
            shown |= is_wrong
    return int(shown)
