"""A job with values that no rule recognises, and the archive in which schema 0009 stored them in clear.

`python -m tests.secrets.plain_archive FARM FOLDER` runs it with that release's `farm` command.
tests/fixtures/secrets_0009.zip holds the `farm.db` that it left in FOLDER.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.secrets.leaky_archive import ENGINE, MARK, SEARCH

SHORT = ("k9x2", "k9x3")


def job(*, noise=0.01, short=SHORT[1], key="second"):
    env = {"LICENCE": f"Zq7{MARK}K9xWv2", "LOG_LEVEL": "debug"}
    library = {"engine": ENGINE, "dtype": "float32", "options": {"client": {"who": f"me-{MARK}"}}}
    faults = {"coarse": {"precision": "quantised", "noise": noise}, "blurts": {"blurt": True}}
    serve = f'python -m model_server {{model}} 127.0.0.1 {{port}} /dev/null --admin-api-key "{key}-{MARK}"'
    targets = [
        library | {"name": "good", "env": env | {"PIN": short}},
        *(library | {"name": n, "env": env | {"FAULT_PATH": json.dumps(f)}} for n, f in faults.items()),
        {"name": "served", "engine": "vllm", "serve": f"{serve} --dtype float32"},
    ]
    reference = {"engine": ENGINE, "dtype": "float64", "options": {"honest": True}, "env": env}
    keys = {"name": "plain", "models": ["canary:llama"], "prompts": [{"ids": list(range(3, 27))}]}
    return keys | {"paths": ["prefill"], "reference": reference, "targets": targets}


def main(command, folder):
    for night in (job(short=SHORT[0], key="first"), job()):
        Path(folder, "job.yaml").write_text(json.dumps(night))
        env = os.environ | SEARCH | {"FARM_DB": "farm.db"}
        subprocess.run([command, "submit", "job.yaml"], cwd=folder, env=env)


if __name__ == "__main__":
    main(*sys.argv[1:])
