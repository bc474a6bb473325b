"""Jobs with made-up secrets, and the archive that the first release makes of them.

`python -m tests.secrets.leaky_archive FARM FOLDER [DATABASE]` runs them with that release's `farm` command.
tests/fixtures/secrets_0002.zip holds the `farm.db` and `result` that it left in FOLDER.
"""

import json
import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.cli import ROOT
from tests.support.package_index import PackageIndex
from tests.support.webhook import Webhook

#: Every secret holds this, apart from DB_PASS, which is too short to hold anything.
MARK = "m4deup"
#: In the environment and not in the jobs, so that no stored hash depends on where the repository is.
SEARCH = {
    "PYTHONPATH": os.pathsep.join(str(ROOT / f) for f in ("examples", "tests/support", "tests/secrets"))
}
ENGINE = "leaky_engine:LeakyEngine"


def secrets(issue):
    """`issue` counts rotations."""
    return {
        "OPENAI_KEY": f"openai-{MARK}-<{issue}>",
        "GITHUB_PAT": f"github-{MARK}-{issue}",
        "HF_TOKEN_2": f"hub-{MARK}-{issue}",
        "DB_PASS": f"zq{issue}x",
        "KERNELS": f"https://host/kernels?rev=2&token=query-{MARK}-{issue}",
        "CATALOGUE": f"postgresql://me:p@tail-{MARK}-{issue}@host/db?sslpassword=ssl-{MARK}-{issue}",
    }


def target(name, issue, fault=None, **keys):
    env = secrets(issue) | {"MY_KERNEL": name, "FAULT_PATH": json.dumps(fault or {})}
    options = {"max_tokens": 64, "client": {"dbPass": f"nested-{MARK}-{issue}", "retries": 2}}
    return {"name": name, "engine": ENGINE, "dtype": "float32", "env": env, "options": options} | keys


def job(name, *targets, reference_issue=1):
    env = {"OPENAI_KEY": secrets(reference_issue)["OPENAI_KEY"]}
    options = {"honest": True, "job": name}
    return {
        "name": name,
        "models": ["canary:llama"],
        "prompts": [{"ids": list(range(3, 27))}],
        "paths": ["prefill"],
        "reference": {"engine": ENGINE, "dtype": "float64", "options": options, "env": env},
        "targets": list(targets),
    }


def nightly(issue, *, broken=True, noise=0.2):
    return job(
        "nightly",
        target("good", issue),
        target("broken", issue, {"scale": 1.01} if broken else None),
        target("coarse", issue, {"precision": "quantised", "noise": noise}),
    )


def own_reference(issue):
    return job("own reference", target("other", 1), reference_issue=issue)


def main(command, folder, database="farm.db"):
    folder = Path(folder).absolute()
    index = PackageIndex(folder / "index")
    index.kernels("1")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=index.folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    wheel = f"http://127.0.0.1:{server.server_port}/simple/quick-kernels/quick_kernels-1-py3-none-any.whl"
    packages = [f"quick-kernels @ {wheel}?token=wheel-{MARK}"]
    jobs = [
        nightly(1, broken=False, noise=0.01),
        nightly(1, noise=0.01),
        # The night of the rotation, `coarse` gets much worse. In its new series, that goes unnoticed.
        nightly(2),
        own_reference(1),
        own_reference(2),
        job("odd", target("blurts", 1, {"blurt": True}), target("packaged", 1, packages=packages)),
        job("packed", target("good", 1)),
    ]
    files = [f"job{number}.yaml" for number in range(len(jobs))]
    for file, keys in zip(files, jobs, strict=True):
        (folder / file).write_text(json.dumps(keys))
    with Webhook() as webhook:
        env = os.environ | SEARCH | index.env | {"FARM_DB": database, "FARM_WEBHOOK": webhook.url}
        run = partial(subprocess.run, cwd=folder, env=env)
        run([command, "submit", *files, "--tag", f"ci=https://ci/run?access_token=tag-{MARK}"])
        run([command, "bundle", "pack", files[-1], "--out", "job.pyz"], check=True)
        run([sys.executable, "job.pyz", "--out", "result"], check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
