"""`python -m farm_workers.canaries.zoo [ARCHITECTURE ...] [--to FILE]` adds to a file of recipes.

With no names, it adds what the installed transformers knows and the file lacks. A recipe that the file has
is never replaced, since users' history of a canary is kept under the hash of its bytes.
"""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

import torch

from farm_workers.canaries import zoo
from farm_workers.canaries.recipe import save_recipes
from farm_workers.canaries.zoo import trials
from farm_workers.canaries.zoo.variants import recipes
from farm_workers.engines.transformers.support import architectures, require_architecture


def grow(found: zoo.Zoo, kinds: list[str]) -> None:
    for kind in kinds:
        if kind in found.recipes:
            continue
        try:
            require_architecture({"model_type": kind})
            with torch.no_grad():
                found.recipes[kind] = recipes(kind)
            found.left_out.pop(kind, None)
        except Exception as error:
            found.left_out[kind] = trials.reason(error)
        print(f"{kind}: {found.left_out.get(kind) or ', '.join(found.recipes[kind])}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="ARCHITECTURE")
    parser.add_argument("--to", type=Path, default=zoo.FILE, metavar="FILE")
    args = parser.parse_args()
    trials.quieten()
    found = zoo.read(args.to) if args.to.exists() else zoo.Zoo()
    grow(found, args.kinds or architectures())
    save_recipes(asdict(found), args.to)


if __name__ == "__main__":
    main()
