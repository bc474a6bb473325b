"""A git repository's commits: the Ray task that lists those between two ends."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from farm.environments.requirements import without_credentials
from farm.errors import BadInput, FarmError
from farm.fleet.ray_session import restore_home

_SCHEMES = ("https", "http", "ssh", "file")
#: As in git@host:owner/name.git.
_SHORT_SSH = re.compile(r"(?P<host>[\w.-]+@[\w.-]+):/?(?P<path>\S+)")
_TIMEOUT_MINUTES = 30


@dataclass(frozen=True)
class Repository:
    url: str
    #: As in pip's URLs, such as "#subdirectory=python". Often empty.
    fragment: str = ""

    @classmethod
    def named(cls, text: str) -> Self:
        """From a URL as git or pip would take it, or a folder."""
        place, mark, fragment = text.removeprefix("git+").partition("#")
        if Path(text).expanduser().is_dir():
            place, mark, fragment = text, "", ""
        if short := _SHORT_SSH.fullmatch(place):
            place = f"ssh://{short['host']}/{short['path']}"
        if "://" not in place:
            if not (place and (folder := Path(place).expanduser()).is_dir()):
                raise BadInput(f"--repo: {without_credentials(text)!r} is neither a URL nor a folder")
            place = folder.resolve().as_uri()
        if place.partition("://")[0] not in _SCHEMES:
            raise BadInput(f"--repo: the URL must start with one of {', '.join(f'{s}://' for s in _SCHEMES)}")
        return cls(place.rstrip("/"), mark + fragment)

    def at(self, sha: str) -> str:
        """What follows the package's name in a requirement."""
        return f"git+{self.url}@{sha}{self.fragment}"


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str
    #: In ISO 8601, in the author's time zone.
    author_date: str
    parents: tuple[str, ...]


def commits_between(repository: Repository, good: str, bad: str) -> list[Commit]:
    """From `good` to `bad` along first parents, with both included.

    Release tags are often on branches of their own. The way then leads back from `good` to where the
    two forked, and on to `bad`.
    """
    restore_home()
    with _opened(repository) as folder:
        back, forward = (
            _history(folder, _resolve(folder, *end)) for end in (("--good", good), ("--bad", bad))
        )
    if back[0] == forward[0]:
        raise BadInput(f"--good and --bad are both commit {back[0].sha}; name two different ones")
    places = {commit.sha: place for place, commit in enumerate(forward)}
    for place, commit in enumerate(back):
        if commit.sha in places:
            return [*back[:place], *forward[places[commit.sha] :: -1]]
    raise BadInput(
        f"{good} and {bad} share no history. In a shallow clone, run `git fetch --unshallow` first"
    )


@contextmanager
def _opened(repository: Repository) -> Iterator[str]:
    """A remote repository is cloned without its files, which takes seconds even for a large one."""
    parts = urlsplit(repository.url)
    if parts.scheme == "file":
        folder = url2pathname(parts.path)
        # uv cannot clone a folder that is merely inside a repository, though git would read its history.
        if _git(folder, "rev-parse", "--show-prefix").strip():
            raise BadInput(f"--repo: {folder} is inside a repository. Name it as TOP#subdirectory=FOLDER")
        yield folder
        return
    with tempfile.TemporaryDirectory() as folder:
        _git(folder, "clone", "--quiet", "--bare", "--filter=tree:0", "--", repository.url, ".")
        yield folder


def _resolve(folder: str, option: str, name: str) -> str:
    """A release's tag is usually its version after a "v". Such a clone fetches any commit that it lacks."""
    for candidate in (name, f"v{name}"):
        words = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{candidate}^{{commit}}")
        if sha := _git(folder, *words, check=False).strip():
            return sha
    raise BadInput(f"{option}: the repository has no commit, tag or branch {name!r}")


def _history(folder: str, sha: str) -> list[Commit]:
    printed = _git(folder, "rev-list", "--first-parent", "--format=%H%x00%s%x00%aI%x00%P", sha)
    rows = (line.split("\0") for line in printed.split("\n") if "\0" in line)
    return [Commit(sha, subject, date, tuple(parents.split())) for sha, subject, date, parents in rows]


def _git(folder: str, *words: str, check: bool = True) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", folder, *words],
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_MINUTES * 60,
        )
    except FileNotFoundError:
        raise FarmError("--repo needs git on the node. Install it there") from None
    except subprocess.TimeoutExpired:
        raise FarmError(f"--repo: git took over {_TIMEOUT_MINUTES} minutes") from None
    if check and done.returncode:
        raise BadInput(without_credentials(f"--repo: the node cannot read it: {done.stderr.strip()}"))
    return done.stdout
