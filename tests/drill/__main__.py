"""`python -m tests.drill --rounds 100 --seed 1`."""

import argparse
import os
import signal
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.drill.faults import FAULTS
from tests.drill.lab import open_lab
from tests.drill.rounds import play, undisturbed


def lane(first, *, rounds, lanes, seed):
    """Every `lanes`-th round, in a lab of its own. None stands for a round that failed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    played = []
    with open_lab() as lab:
        faults = [fault for fault in FAULTS if lab.mounted or not fault.needs_mount]
        if not lab.mounted:
            print("cannot mount a tmpfs, so a file size limit is the only full disk", flush=True)
        expected = undisturbed(lab, f"{seed}/{first}")
        for number in range(first, rounds, lanes):
            try:
                played.append(play(lab, expected, faults[number % len(faults)], f"{seed}/{number}"))
                print(f"round {number + 1}: {played[-1]}", flush=True)
            except AssertionError:
                played.append(None)
                print(f"round {number + 1} FAILED\n{traceback.format_exc()}", flush=True)
    return played


def main():
    parser = argparse.ArgumentParser(description=sys.modules[__package__].__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--lanes", type=int, default=1, help="labs to run side by side")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with ProcessPoolExecutor(args.lanes) as pool:
        played = [one for some in pool.map(partial(lane, **vars(args)), range(args.lanes)) for one in some]
    passed = list(filter(None, played))
    print(f"\n{'fault':24} rounds  needed resume  misses")
    for name, count in sorted(Counter(one.fault for one in passed).items()):
        same = [one for one in passed if one.fault == name]
        resumed, misses = sum(one.resumed for one in same), sum(one.misses for one in same)
        print(f"{name:24} {count:6} {resumed:14} {misses:7}")
    print(f"\n{len(passed)} of {len(played)} rounds passed.")
    return len(passed) != len(played)


if __name__ == "__main__":
    sys.exit(main())
