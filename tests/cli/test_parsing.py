"""How words become a command: help, suggestions, completion, and the options that all commands share."""

import shlex

import pytest

from farm.cli.catalogue import COMMANDS, GROUPS
from farm.cli.main import main
from tests.support.cli import parse

ACTIONS = {f"{name} {word}": each for name, top in COMMANDS.items() for word, each in top.actions.items()}


def test_the_help_groups_the_commands_and_shows_an_example_of_each(farm):
    printed = farm.run("--help").stdout
    assert all(title in printed for title in GROUPS)
    assert all(f"$ farm {name}" in printed for name in COMMANDS)
    assert "$ farm db prune" in farm.run("db", "prune", "-h").stdout
    assert "$ farm db prune" in farm.run("db", status=2).stdout


@pytest.mark.parametrize(("name", "listing"), (COMMANDS | ACTIONS).items(), ids=COMMANDS | ACTIONS)
def test_each_example_runs_its_command_which_takes_json_and_a_database(name, listing):
    context = parse([*shlex.split(listing.example)[1:], "--json", "--db", "other.db"])
    assert context.command_path.startswith(f"farm {name}")
    assert (context.params["as_json"], context.params["db"]) == (True, "other.db")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sumbit job.yaml", "Did you mean 'submit'"),
        ("db prun", "Did you mean 'prune'"),
        ("submit job.yaml --dryrun", "--dry-run"),
        ("show", "Missing argument"),
        ("show 1.5", "not a whole number"),
        ("show 99999999999999999999", "not a whole number"),
        ("submit job.yaml --tag commit", "KEY=VALUE"),
        ("close 1 --reason ' '", "cannot be empty"),
        ("compare 1 2 --precision float32 --series 1", "Keep one"),
        ("reference adopt --reason new", "--like RUN or --packages"),
        ("reference pin 1 --reason new --dtype float46", "float64"),
    ],
)
def test_a_wrong_line_exits_2_and_says_what_is_wrong(farm, line, message):
    done = farm.run(*shlex.split(line), status=2)
    assert message in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize("line", ["--db a.db db stats", "db --db a.db stats", "--db b.db db stats --db a.db"])
def test_the_database_may_be_named_anywhere(line):
    assert parse(line.split()).params["db"] == "a.db"


def test_an_option_with_several_values_takes_the_words_after_it():
    given = parse(["accept", "1", "--run", "4", "5", "--export", "known.yaml", "2"]).params
    assert (list(given["findings"]), list(given["runs"])) == ([1, 2], [4, 5])
    given = parse(["reference", "adopt", "llama5", "--packages", "a==1", "b==2", "--reason", "new"]).params
    assert (list(given["kinds"]), list(given["packages"])) == (["llama5"], ["a==1", "b==2"])


def test_local_overrides_the_cluster_in_the_environment(monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "127.0.0.1:7000")
    assert parse(["nodes"]).params["address"] == "127.0.0.1:7000"
    assert parse(["nodes", "--address", "local"]).params["address"] is None


@pytest.mark.parametrize(
    ("typed", "offered"), [("su", "submit"), ("db p", "prune"), ("status --l", "--limit")]
)
def test_the_shell_completes_commands_actions_and_flags(monkeypatch, capsys, typed, offered):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setenv("_FARM_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"farm {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    with pytest.raises(SystemExit, match="0"):
        main([])
    assert capsys.readouterr().out.split() == [offered]
