"""The manual's links lead somewhere, and its command reference matches the command line."""

import argparse
import re
from pathlib import Path

import pytest

from farm.cli.main import COMMANDS, build_parser

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = (ROOT / "docs/commands.md").read_text()
#: The reference describes these once, and not for each command.
COMMON_FLAGS = {"--help", "--db"}


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(file, anchor):
    return file.exists() and (not anchor or anchor in anchors(file))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    broken = [
        f"{name}#{anchor}"
        for name, anchor in links(page)
        if not leads_somewhere(page.parent / name if name else page, anchor)
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    linked = {ROOT / name for name, _ in links(PAGES[0])}
    assert [page.name for page in PAGES[1:] if page not in linked] == []


def test_pages_that_the_source_names_exist():
    folders = ("farm", "workers", "tests", "scorecard", "benchmarks", "examples", "infra", "jobs")
    files = [file for folder in folders for file in (ROOT / folder).rglob("*") if file.is_file()]
    named = {
        (name.decode(), anchor.decode())
        for file in files
        if file.suffix != ".pyc"
        for name, anchor in re.findall(rb"(docs/[\w-]+\.md)#?([\w-]*)", file.read_bytes())
    }
    assert named
    assert [(name, anchor) for name, anchor in named if not leads_somewhere(ROOT / name, anchor)] == []


def commands(parser, name="farm"):
    """Each command that can be typed, with its flags."""
    flags = {flag for action in parser._actions for flag in action.option_strings if flag.startswith("--")}
    choices = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not any(action.required for action in choices):
        yield name, flags - COMMON_FLAGS
    for action in choices:
        for word, child in action.choices.items():
            yield from commands(child, f"{name} {word}")


def test_the_reference_has_exactly_the_commands_and_flags_that_exist():
    documented = {}
    for cell in re.findall(r"^\| (`farm .*?`) \|", REFERENCE, re.M):
        for name, arguments in re.findall(r"`(farm(?: [a-z]+)+)(.*?)`", cell):
            documented.setdefault(name, set()).update(re.findall(r"--[a-z-]+", arguments))
    assert documented == dict(commands(build_parser(list(COMMANDS))))
    assert all(flag in REFERENCE for flag in COMMON_FLAGS)
