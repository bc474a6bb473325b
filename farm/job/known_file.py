"""The files of known faults that a job names under `known`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, BeforeValidator, Field, RootModel, ValidationError, model_validator

from farm.engines import engine_names
from farm.errors import BadInput
from farm.job import document, values
from farm.job.canary_sets import CanarySets
from farm.job.origin import KeyProblem, Origin
from farm.job.schema import Keys, Listed, Options, Word, Words
from farm.job.sources import canary_names
from farm.job.text_files import read_text
from farm.places import shipped
from farm.plan import KnownFault, Sighting
from farm.text import nearest, shown
from farm.verdict.audits.behaviour import behaviour_of
from farm.verdict.rules.symptoms import REMARKS, Kind
from farm_workers.paths import PATH_TABLE

#: In place of a path, it names the file that comes with the farm.
SHIPPED = "shipped"
_MOST_BYTES = 4 * 2**20
_HEADING = "# Known faults, for a job's `known`. `farm accept --export` adds to this list.\n"


def _one_of(what: str, names: Sequence[str]) -> BeforeValidator:
    return BeforeValidator(lambda value: values.spelled(what, value, dict.fromkeys(map(str, names), ())))


def _engine(value: Any) -> str:
    """A file may be shared with machines that have other plug-ins, so only a near miss is refused."""
    try:
        return values.engine(value)
    except ValueError:
        if nearest(values.word(value), engine_names()):
            raise
        return values.word(value)


def _versions(value: Any) -> str:
    written = values.word(value)
    try:
        return str(SpecifierSet(f"=={written}" if written[0].isdigit() else written))
    except InvalidSpecifier:
        raise ValueError(f'{shown(written)} is no range of versions. Write it as in ">=5.0,<5.3".') from None


def _precision(value: Any) -> str:
    return "quantised" if values.word(value).lower() in ("quantised", "quantized") else values.dtype(value)


def _sampler(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        behaviour_of(fields)
    except ValidationError:
        raise ValueError("is not as `farm accept --export` wrote it. Export the finding again.") from None
    return fields


class _SightingKeys(Keys):
    model: Words = Field(min_length=1)
    paths: Annotated[list[Annotated[str, BeforeValidator(values.path_name)]], Listed] = Field(min_length=1)
    calls: Words = Field([])
    devices: Annotated[list[Annotated[str, BeforeValidator(values.device)]], Listed] = Field([])
    precision: Annotated[str | None, BeforeValidator(_precision)] = None
    kind: Annotated[str | None, _one_of("kind", [kind for kind in Kind if kind.general == kind])] = None
    errors: dict[str, Annotated[float, Field(ge=0)]] = Field({})
    shapes: dict[str, tuple[float, float, float, float]] = Field({})
    peaks: dict[str, tuple[float, float, float]] = Field({})
    broken_at: dict[str, tuple[int, int]] = Field({})
    broken: dict[str, Annotated[int, Field(ge=0)]] = Field({})
    broken_share: float = Field(0, ge=0)
    nonfinite: int = Field(0, ge=0)
    onset: int = Field(0, ge=0)
    wild_share: float = Field(0, ge=0)
    tokens: list[Annotated[int, Field(ge=0)]] = Field([])
    lost_tops: float = Field(0, ge=0)
    seen_with: Word | None = None
    also: Annotated[list[Annotated[str, _one_of("kind", REMARKS)]], Listed] = Field([])
    says: Words = Field([])
    flaws: Words = Field([])
    sampler: Annotated[Options, AfterValidator(_sampler)] = Field({})
    extents: dict[str, Annotated[float, Field(ge=0)]] = Field({})

    @model_validator(mode="after")
    def _calls_of_its_paths(self) -> "_SightingKeys":
        paths = (path for name, path in PATH_TABLE.items() if name in self.paths or "all" in self.paths)
        made: dict[str, tuple[str, ...]] = {call: () for path in paths for call in path.calls}
        if self.calls and not made:
            raise KeyProblem("calls", "these paths make only one call each. Remove `calls`.")
        try:
            self.calls = [values.spelled("call", call, made) for call in self.calls]
        except ValueError as error:
            raise KeyProblem("calls", str(error)) from None
        return self


class _FaultKeys(Keys):
    reason: Word
    upstream: Word | None = None
    engine: Annotated[str, BeforeValidator(_engine)]
    versions: Annotated[str | None, BeforeValidator(_versions)] = None
    shows: list[_SightingKeys] = Field(min_length=1)


class _File(RootModel[list[_FaultKeys]]):
    pass


def read_known(written: Sequence[str], origin: Origin) -> tuple[KnownFault, ...]:
    faults: list[KnownFault] = []
    for index, name in enumerate(written):
        file = shipped("jobs") / "known" / f"{SHIPPED}.yaml" if name == SHIPPED else origin.path(name)
        try:
            faults += read_file(file)
        except BadInput as error:
            raise (origin[index] if len(written) > 1 else origin).error(str(error)) from None
    return tuple(faults)


def read_file(file: Path) -> list[KnownFault]:
    data = document.parse(read_text(file, _MOST_BYTES), str(file))
    origin, sets = Origin(str(file), file.parent, data), CanarySets(None)
    if not isinstance(data, list | None):
        raise origin.error("not a list of known faults. `farm accept --export` writes one.")
    return [
        KnownFault(
            fault.reason,
            fault.engine,
            tuple(_sightings(fault.shows, origin[index]["shows"], sets)),
            fault.upstream,
            fault.versions,
        )
        for index, fault in enumerate(origin.validate(_File, data or []).root)
    ]


def add_to_file(file: Path, faults: Sequence[KnownFault]) -> int:
    """Appends those that it lacks, so that comments stay. Returns how many that is."""
    present = read_file(file) if file.exists() else []
    new = [fault for fault in faults if fault not in present]
    text = read_text(file, _MOST_BYTES) if file.exists() else _HEADING
    if text.rstrip().endswith("]") and (not present or "\n- " not in f"\n{text}"):
        raise BadInput(f"{file}: its list is in brackets, so nothing can be appended. Name another file.")
    try:
        file.write_text(text.rstrip("\n") + "\n" + "".join(map(_entry, new)), "utf-8")
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from error
    return len(new)


def _sightings(lines: Sequence[_SightingKeys], origin: Origin, sets: CanarySets) -> Iterator[Sighting]:
    """One for each model that a line names."""
    for index, keys in enumerate(lines):
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in keys
        }
        for written in keys.model:
            for name in canary_names(written, origin[index]["model"], sets) or [written]:
                yield replace(Sighting(**fields), model=name)


def _entry(fault: KnownFault) -> str:
    """With a line for each model, since a fault may show on hundreds."""

    def dumped(fields: dict[str, Any], *, flow: bool) -> str:
        given = values.json_value({key: value for key, value in fields.items() if value})
        return yaml.safe_dump(
            given, default_flow_style=flow, sort_keys=False, allow_unicode=True, width=2**20
        )

    head = {
        "reason": fault.reason,
        "upstream": fault.upstream,
        "engine": fault.engine,
        "versions": fault.versions,
    }
    lines = [
        *dumped(head, flow=False).splitlines(),
        "shows:",
        *(f"  - {dumped(vars(s), flow=True).strip()}" for s in fault.shows),
    ]
    return "\n- " + "\n  ".join(lines) + "\n"
