"""Engine processes that are forked from a template, with a scripted engine whose imports can be counted."""

import os
import sys
from dataclasses import replace

import psutil
import pytest

from farm_workers import engines, processes
from farm_workers.interface import Target
from farm_workers.protocol import Failed, Failure, Restarted, Scored
from farm_workers.supervisor import Supervisor, environment
from tests.workers.test_supervisor import request_  # noqa: F401

SHARED = """
import os
with open(os.environ["COUNT"], "a") as file: file.write("x")
LEVEL, VERSION, SEEN = os.environ.get("LEVEL"), 1, []
"""
SAY = "import shared as s; self.settings = {'said': (s.LEVEL, s.VERSION, s.SEEN[:])}; s.SEEN += [1]"


@pytest.fixture
def run(request_, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr("farm_workers.supervisor.template_for", lambda _: "shared")
    (library := tmp_path / "library").mkdir()
    (library / "shared.py").write_text(SHARED)
    (tmp_path / "scripted.py").rename(library / "scripted.py")
    env = {"PYTHONPATH": str(library), "COUNT": str(tmp_path / "count"), "PYTHONPYCACHEPREFIX": str(tmp_path)}

    def run(code=SAY, timeout=60, **more):
        request = replace(request_, env=env | {"DECODE": code} | more, timeout=timeout)
        return [
            m for m in Supervisor(sys.executable).run(request) if isinstance(m, Scored | Failed | Restarted)
        ]

    run.imports, run.module = lambda: len((tmp_path / "count").read_text()), library / "shared.py"
    yield run
    processes.dismiss()


def said(messages):
    return messages[0].settings["said"]


def test_engines_share_their_imports_and_nothing_else(run):
    assert [said(run()) for _ in range(3)] == ["(None, 1, [])"] * 3
    assert run.imports() == 1


def test_a_variable_that_is_read_on_import_is_never_another_targets(run):
    assert [said(run(LEVEL=level)) for level in "aba"] == [f"('{level}', 1, [])" for level in "aba"]
    assert run.imports() == 2


def test_code_that_has_changed_is_imported_again(run):
    run()
    run.module.write_text(SHARED.replace("1, []", "22, []"))
    assert said(run()) == "(None, 22, [])"


def test_a_package_that_is_installed_meanwhile_counts_as_a_change(run):
    run()
    (run.module.parent / "new-1.0.dist-info").mkdir()
    run()
    assert run.imports() == 2


@pytest.mark.parametrize(
    ("code", "failure", "logged"),
    [
        ("print('last words'); os.abort()", Failure.CRASH, "last words"),
        ("os._exit(0)", Failure.CRASH, ""),
        ("time.sleep(60)", Failure.TIMEOUT, "in decode"),
    ],
)
def test_a_forked_engine_fails_as_any_other_does(run, code, failure, logged):
    failed, scored = run(code, timeout=3)
    assert (failed.failure, scored.key) == (failure, 2) and logged in failed.log


def test_a_killed_template_costs_only_a_retry(run, tmp_path):
    once = f"os.path.exists(m := '{tmp_path}/m') or (os.mkdir(m), os.kill(os.getppid(), 9), time.sleep(60))"
    assert [type(each) for each in run(once)] == [Restarted, Scored, Scored]


@pytest.mark.parametrize(
    "spoilt", ["1 / 0", "import threading as t; t.Thread(target=t.Event().wait, daemon=True).start()"]
)
def test_imports_that_cannot_be_shared_are_left_to_a_plain_process(run, spoilt):
    run.module.write_text(spoilt)
    first, _ = run("self.settings = {'parent': os.getppid()}")
    assert first.settings["parent"] == str(os.getpid())


def test_dismissed_templates_leave_nothing(run):
    template = psutil.Process(int(run("self.settings = {'parent': os.getppid()}")[0].settings["parent"]))
    folder = template.cwd()
    processes.dismiss()
    assert not template.is_running() and not os.path.exists(folder)


def test_only_a_usual_target_on_the_cpu_has_a_template():
    usual = Target("transformers")
    others = [{"device": "cuda"}, {"options": {"use_kernels": True}}, {"engine": "own:Engine"}, {"url": "u"}]
    assert engines.template_for(usual) and not any(engines.template_for(replace(usual, **o)) for o in others)


def test_threads_spin_briefly_unless_the_user_has_chosen(tmp_path):
    assert environment("python", {}, 2, "cpu", 0, tmp_path)["GOMP_SPINCOUNT"]
    assert "GOMP_SPINCOUNT" not in environment("python", {"OMP_WAIT_POLICY": "ACTIVE"}, 2, "cpu", 0, tmp_path)
