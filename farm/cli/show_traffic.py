"""The part of `farm show` for a traffic run."""

from collections import Counter
from typing import Any

from farm.cli.output import print_table, say
from farm.store.database import Connection
from farm.store.stored_runs import Run
from farm.store.sweep_history import History
from farm_workers.traffic.options import OPTIONS, describe, traits_of

#: Of each fault. The JSON has them all.
_MOST_SHOWN = 3


def details(connection: Connection, run: Run) -> dict[str, Any]:
    replies = History(connection, run.sweep_id).replies(run.id)
    if replies is None:
        return {"pruned": True}
    exchanges = replies.audit.exchanges
    used = Counter(name for exchange in exchanges for name in traits_of(exchange.ask.options))
    return {
        "seed": replies.audit.seed,
        "requests": len(exchanges),
        "most_in_flight": max(exchange.in_flight for exchange in exchanges),
        "options": {name: used[name] for name in OPTIONS if used[name]},
        "refused": replies.audit.left_out,
        "wrong_replies": [
            {"fault": pattern.code, "request": wrong.request, "choice": wrong.choice, "text": wrong.text}
            | {"asked": describe(exchanges[wrong.request].ask)}
            for pattern in replies.patterns
            for wrong in pattern.wrongs
        ],
    }


def print_details(details: dict[str, Any]) -> None:
    if details.get("pruned"):
        say("\nIts replies have been pruned.")
        return
    say(
        "\n{requests} requests from seed {seed}, up to {most_in_flight} at once".format(**details),
        "bold",
    )
    say(", ".join(f"{count} with {name}" for name, count in details["options"].items()))
    for name, cause in details["refused"].items():
        say(f"The engine refused {name}: {cause}")
    for fault in dict.fromkeys(each["fault"] for each in details["wrong_replies"]):
        alike = [each for each in details["wrong_replies"] if each["fault"] == fault]
        say(f"\n{fault[0].upper()}{fault[1:]}: {len(alike)}", "bold")
        rows = ((each["request"], each["asked"], each["text"]) for each in alike[:_MOST_SHOWN])
        print_table(("request", "asked for", "the reply"), rows)
