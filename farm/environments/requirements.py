"""The entries of a target's `packages`, checked before uv sees them."""

import re
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from farm.errors import BadInput

_URL = re.compile(r"(git\+)?(https?|ssh|file)://\S+")
_PATH = re.compile(r"(?P<path>[./~].*?|[^-@][^@]*\.(whl|zip|tar\.gz))(?P<extras>\[[\w,.-]+\])?")


def requirement_line(package: str) -> str:
    """One line of a requirements file that can only mean a package, never an option."""
    line = package.strip()
    if line.isprintable():
        if not _URL.fullmatch(line) and (local := _PATH.fullmatch(line)):
            line = Path(local["path"]).expanduser().resolve().as_uri() + (local["extras"] or "")
        # In a requirements file, " -" starts an option and a backslash joins two lines.
        if not re.search(r"\s-|\\", line) and (_URL.fullmatch(line) or parse(line)):
            return line
    raise BadInput(
        f"{without_credentials(package)!r} is not a package. Write a requirement such as "
        "transformers==4.52.3, a URL, or a path that starts with ./ or /. Installer options do not go here."
    )


def parse(line: str) -> Requirement | None:
    """None for a bare URL, whose package only uv can name."""
    try:
        return Requirement(line)
    except InvalidRequirement:
        return None


def name_of(line: str) -> str:
    return canonicalize_name(Requirement(line).name)


def is_pinned(line: str) -> bool:
    requirement = parse(line)
    return requirement is not None and any(
        clause.operator in ("==", "===") and "*" not in clause.version for clause in requirement.specifier
    )


def without_credentials(text: str) -> str:
    """Hides the user, the password and the query of every URL: a token may be any of them."""
    text = re.sub(r"(?<=://)[^/\s]+@", "****@", text)
    return re.sub(r"(://[^\s?]+\?)[^\s`'\")]+", r"\1****", text)
