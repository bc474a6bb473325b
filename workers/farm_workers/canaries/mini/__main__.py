"""`python -m farm_workers.canaries.mini FILE...` replaces each file with its answer.

A file has a published `config`, and whether to keep its `vocabulary`. An answer is a `recipe` or `refusal`.
"""

from __future__ import annotations

import json
import sys
from pathlib import Path

import torch

from farm_workers.canaries.mini.making import recipe
from farm_workers.canaries.zoo import trials


def main() -> None:
    trials.quieten()
    for file in map(Path, sys.argv[1:]):
        asked = json.loads(file.read_bytes())
        try:
            with torch.no_grad():
                answer: dict[str, object] = {"recipe": recipe(asked["config"], asked["vocabulary"])}
        except Exception as error:
            answer = {"refusal": trials.reason(error)}
        file.write_text(json.dumps(answer))


if __name__ == "__main__":
    main()
