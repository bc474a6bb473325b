"""Runs the commands of docs/tutorial.md on real releases of transformers, and checks what the page shows."""

import re
import shlex
import subprocess

import pytest

from tests.support.cli import ROOT, Farm

pytestmark = pytest.mark.long

PAGE = (ROOT / "docs/tutorial.md").read_text()
#: What differs between machines: measured figures, the time, the CPU, and which position is the worst.
VARYING = [
    r"(?<![\w.])\d+(\.\d+(e-?\d+)?|e-?\d+)(?![\w.])",
    r"\d{4}-\d\d-\d\d \d\d:\d\d",
    r"(?m)(?<=\d, )[^,\n]+ \([\w, =]+\)$",
    r"\(see prompt .*?\)",
]


def steps():
    """Each command on the page, with the output that is shown under it."""
    for block in re.findall(r"```console\n(.*?)```", PAGE, re.S):
        for command, shown in re.findall(r"^\$ (.*?)\n(.*?)(?=^\$ |\Z)", block, re.M | re.S):
            yield shlex.split(command), shown


def comparable(text):
    for pattern in VARYING:
        text = re.sub(pattern, "?", text)
    return " ".join(text.split())


def test_the_commands_print_what_the_page_shows(tmp_path):
    farm = Farm(tmp_path, tmp_path / "farm.db")
    (tmp_path / "upgrade.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    for words, shown in steps():
        if words[0] != "farm":
            subprocess.run(words, cwd=tmp_path, check=True)
            continue
        printed = farm.run(*words[1:], status=1 if "Regression" in shown else 0).stdout
        pattern = ".*".join(re.escape(comparable(part)) for part in shown.split("..."))
        assert re.fullmatch(pattern, comparable(printed)), f"{shlex.join(words)} printed:\n{printed}"
    assert (tmp_path / "opt-bug/reproduce.py").exists()
