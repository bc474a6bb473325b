"""The manual's links lead somewhere, and its command reference matches the command line."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

import pytest

from farm.cli.app import load
from farm.cli.catalogue import COMMANDS
from tests.support.cli import parse

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: The reference that lives beside the code, and the changelog.
OTHERS = [
    ROOT / "CHANGELOG.md",
    *(p for top in ("farm", "workers", "scorecard") for p in ROOT.glob(f"{top}/**/README.md")),
]
REFERENCE = (ROOT / "docs/commands.md").read_text()
#: The reference describes these once, and not for each command.
COMMON_FLAGS = {"--help", "--db", "--json"}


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


@pytest.mark.parametrize("page", PAGES + sorted(OTHERS), ids=lambda page: str(page.relative_to(ROOT)))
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


def commands(command, name):
    """Each command that can be typed, with its flags."""
    actions = getattr(command, "commands", {})
    if not actions or command.invoke_without_command:
        yield (
            name,
            {flag for each in command.params for flag in each.opts if flag.startswith("--")} - COMMON_FLAGS,
        )
    for word, action in actions.items():
        yield from commands(action, f"{name} {word}")


def command_lines(text):
    """Each `farm ...` that starts a line of a code block, as the words that the shell would pass."""
    for block in re.findall(r"^ *```(?:sh|console)\n(.*?)```", text, re.S | re.M):
        for line in re.findall(r"^ *(?:\$ )?(?:\w+=\S+ )*farm (.*)", block.replace("\\\n", " "), re.M):
            words = shlex.split(line, comments=True)
            yield list(takewhile(lambda word: word not in ("<", ">", "|", "&", "&&"), words))


def test_every_command_line_in_the_manual_parses():
    lines = [words for page in PAGES for words in command_lines(page.read_text())]
    assert len(lines) > 30
    assert {parse(words).find_root().info_name for words in lines} == {"farm"}


def test_the_reference_has_exactly_the_commands_and_flags_that_exist():
    documented = {}
    for cell in re.findall(r"^\| (`farm .*?`) \|", REFERENCE, re.M):
        for name, arguments in re.findall(r"`(farm(?: [a-z]+)+)(.*?)`", cell):
            documented.setdefault(name, set()).update(set(re.findall(r"--[a-z-]+", arguments)) - COMMON_FLAGS)
    assert documented == {
        name: flags for top in COMMANDS for name, flags in commands(load(top), f"farm {top}")
    }
    assert all(flag in REFERENCE for flag in COMMON_FLAGS)
