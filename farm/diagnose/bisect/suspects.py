"""Packages that may be to blame, and the requirements that try one of their releases or commits."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from farm.diagnose.bisect.commits import Repository
from farm.diagnose.setups import Setup
from farm.engines import traits
from farm.environments.requirements import is_pinned, parse
from farm.errors import BadInput

#: What an engine reports of packages that a lock may not name.
_REPORTED = ("torch", "numpy", "tokenizers", "transformers")


@dataclass(frozen=True)
class Suspect:
    package: str
    good: str
    bad: str
    #: Other packages' versions, which stay as they are wherever a release can live with them.
    held: Mapping[str, str] = field(default_factory=dict)
    #: If set, the versions are its commits. The package's name may then be empty until uv has read it.
    repository: Repository | None = None

    def pin(self, version: str) -> str:
        """As `with_pins` takes it."""
        return self.repository.at(version) if self.repository else version

    def label(self, version: str) -> str:
        return f"{self.package} {short(version) if self.repository else version}"


def short(sha: str) -> str:
    return sha[:10]


def named_suspect(package: str | None, good: str, bad: str, repository: str | None = None) -> Suspect:
    try:
        name = "" if package is None else canonicalize_name(package, validate=True)
    except InvalidName:
        raise BadInput(f"--package: {package!r} is not a package's name, such as transformers") from None
    if repository is not None:
        return Suspect(name, good, bad, repository=Repository.named(repository))
    for option, version in (("--good", good), ("--bad", bad)):
        # A date, such as 20250314, is a version.
        if re.fullmatch("[0-9a-f]{7,64}", version) and not re.fullmatch(r"20\d{6,12}", version):
            raise BadInput(f"{option}: {version} looks like a commit. To search commits, add `--repo URL`")
        if not _is_version(version):
            raise BadInput(
                f"{option}: {version!r} is not a version, such as 4.51.3. A tag needs `--repo URL`"
            )
    if Version(good) == Version(bad):
        raise BadInput(f"--good and --bad are both {good}; name two different releases")
    return Suspect(name, str(Version(good)), str(Version(bad)))


def changed_packages(good: Setup, bad: Setup) -> list[Suspect]:
    """The likeliest first: the engine, what the target names, what the engine reports, then the rest."""
    before, after = versions_in(good), versions_in(bad)
    named = [canonicalize_name(found.name) for found in map(parse, bad.target.packages) if found]
    order = [traits(bad.target.engine).package or "", *named, *_REPORTED, *sorted(after)]
    changed = [
        name
        for name in dict.fromkeys(order)
        if name in before and name in after and Version(before[name]) != Version(after[name])
    ]
    # Only what the lock names is held. Pinning the torch that the node lent would download another.
    held = {name: after[name] for name in [*named, *changed] if name in _pins(bad.lock)}
    if (engine := order[0]) in after:
        held[engine] = after[engine]
    return [Suspect(name, before[name], after[name], held) for name in changed]


def versions_in(setup: Setup) -> dict[str, str]:
    """By package, for those that were releases and not URLs."""
    reported = {name: setup.software.get(name, "") for name in _REPORTED}
    if engine := traits(setup.target.engine).package:
        reported[engine] = setup.version
    released = {name: Version(version).public for name, version in reported.items() if _is_version(version)}
    return released | _pins(setup.target.packages) | _pins(setup.lock)


def with_pins(packages: Iterable[str], pins: Mapping[str, str]) -> tuple[str, ...]:
    """`packages`, with each of `pins` in the place of whatever they say of that package. Extras stay.

    A pin is a version or a URL.
    """
    kept, extras = [], {}
    for line in packages:
        requirement = parse(line)
        if requirement is None or canonicalize_name(requirement.name) not in pins:
            kept.append(line)
        elif requirement.extras:
            extras[str(canonicalize_name(requirement.name))] = f"[{','.join(sorted(requirement.extras))}]"
    for name, pin in sorted(pins.items()):
        kept.append(f"{name}{extras.get(name, '')}{'==' if _is_version(pin) else ' @ '}{pin}")
    return tuple(kept)


def _pins(lines: Iterable[str]) -> dict[str, str]:
    requirements = (parse(line) for line in lines if is_pinned(line))
    return {
        canonicalize_name(requirement.name): clause.version
        for requirement in requirements
        if requirement
        for clause in requirement.specifier
        if clause.operator == "==" and _is_version(clause.version)
    }


def _is_version(text: str) -> bool:
    try:
        Version(text)
    except InvalidVersion:
        return False
    return True
