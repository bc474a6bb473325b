"""The body of a traffic reproducer's `replay.py`. It needs only the engine and numpy."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Any

from farm_workers.interface import Engine, Model
from farm_workers.reproducing import read_case, started
from farm_workers.traffic.options import describe
from farm_workers.traffic.records import exchange_of
from farm_workers.traffic.shrink import Witness, replay


def main(folder: Path) -> int:
    """1 if a fault shows, 0 if none does, and 2 if the requests could not be sent."""
    case, given = read_case(folder, "Sends a few requests, and says if a reply is still wrong.")
    try:
        with started(case, given) as (engine, model):
            shown = [_shows(fault, engine, model, adapters=case["adapters"]) for fault in case["faults"]]
    except Exception:
        traceback.print_exc()
        return 2
    return int(any(shown))


def _shows(fault: dict[str, Any], engine: Engine, model: Model, *, adapters: bool) -> bool:
    known = {each.ask.number: each for each in map(exchange_of, fault["exchanges"])}
    witness = Witness(**fault["witness"])
    again = replay(engine, model, list(known.values()), adapters=adapters)
    for number, each in again.items():
        print(f"request {number}: {describe(each.ask)}")
        print("  ", each.reply.error or [choice.tokens or choice.text for choice in each.reply.choices])
    is_wrong = witness.shows(known[witness.request], again[witness.request])
    print(f"{'WRONG, as before' if is_wrong else 'Not seen this time'}: {fault['text']}\n")
    return is_wrong
