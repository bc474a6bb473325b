"""The commands, as `farm --help` lists them.

Each is a module of this package, with a function `run`. One that has actions, such as `db`, lists their
functions in `ACTIONS`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Listing:
    summary: str
    example: str
    actions: Mapping[str, "Listing"] = field(default_factory=dict)


GROUPS: Mapping[str, Mapping[str, Listing]] = {
    "Run": {
        "check": Listing(
            "Say whether a model is right on an engine or a server.",
            "farm check HuggingFaceTB/SmolLM2-135M-Instruct",
        ),
        "submit": Listing(
            "Run a job file as a sweep, and give each run a verdict.", "farm submit jobs/quickstart.yaml"
        ),
        "resume": Listing("Finish a sweep that was interrupted.", "farm resume 12"),
        "cancel": Listing("Stop a running sweep.", "farm cancel 12"),
        "scheduler": Listing(
            "Keep running, and submit each job when its schedule is due.", "farm scheduler jobs/nightly.yaml"
        ),
        "nodes": Listing("List a cluster's nodes and hardware classes.", "farm nodes --address head:6379"),
        "bundle": Listing(
            "Run a job on a machine outside the cluster.",
            "farm bundle pack job.yaml --out job.pyz",
            {
                "pack": Listing(
                    "Write a job as a file that runs with only Python, numpy and the engine.",
                    "farm bundle pack job.yaml --out job.pyz",
                ),
                "import": Listing("Store and judge what a packed job scored.", "farm bundle import result"),
            },
        ),
    },
    "Read the results": {
        "status": Listing("List recent sweeps, or every run of one sweep.", "farm status 12"),
        "show": Listing("Show one run's verdict, error, worst positions and software.", "farm show 301"),
        "drift": Listing(
            "Show how far apart machines, versions or quantisations are.", "farm drift --by version"
        ),
        "compare": Listing(
            "Say whether two runs or files differ by more than rounding.",
            "farm compare before.npz after.npz --precision bfloat16",
        ),
        "report": Listing("Write an HTML report, as one file.", "farm report --out report.html"),
        "logits": Listing("Write a run's logits to a file.", "farm logits 301 --out run.npz"),
        "sql": Listing("Run a read-only SQL query.", 'farm sql "SELECT model, verdict FROM drift"'),
    },
    "Follow up a regression": {
        "findings": Listing("List the faults that were found, or show one.", "farm findings --all"),
        "bisect": Listing("Find the release or commit that brought in a fault.", "farm bisect 7"),
        "explain": Listing("Find the first module whose output goes wrong in a run.", "farm explain 301"),
        "accept": Listing(
            "Allow a finding's fault, so that it no longer fails a sweep.",
            'farm accept 7 --reason "the new default is intended"',
        ),
        "close": Listing(
            "Retire a finding that no sweep can fix.", 'farm close 7 --reason "we dropped that model"'
        ),
        "analyze": Listing("Judge stored sweeps again, without running a model.", "farm analyze 12"),
        "reference": Listing(
            "List or replace the logits that runs are measured against.",
            "farm reference list",
            {
                "list": Listing("List the references. This is the default.", "farm reference list"),
                "pin": Listing(
                    "Replace a reference, and judge its model's stored sweeps again.",
                    'farm reference pin 3 --like 301 --reason "vLLM and llama.cpp agree"',
                ),
                "adopt": Listing(
                    "Add architectures that only a newer transformers knows to the zoo.",
                    'farm reference adopt --like 301 --reason "new in this release"',
                ),
            },
        ),
    },
    "Look after the disk": {
        "cache": Listing(
            "Show what the cache holds, or trim it.",
            "farm cache",
            {
                "prune": Listing(
                    "Remove what has not been used lately.", "farm cache prune --older-than 14d --yes"
                )
            },
        ),
        "db": Listing(
            "Upgrade, verify or prune the database, or show its size.",
            "farm db stats",
            {
                "upgrade": Listing("Bring the schema up to date.", "farm db upgrade"),
                "verify": Listing(
                    "Check every stored block, and exit 3 if any is damaged.", "farm db verify"
                ),
                "prune": Listing(
                    "Drop old logits, and keep their metrics.", "farm db prune --older-than 30d"
                ),
                "stats": Listing("Show how much is stored.", "farm db stats"),
            },
        ),
    },
}
COMMANDS = {name: listing for group in GROUPS.values() for name, listing in group.items()}
