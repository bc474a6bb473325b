"""Gives a stored plan the values that were not stored, and takes them out of a target that is sent away."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from farm.errors import BadInput
from farm.job import load_job
from farm.plan import SETTING_GROUPS, Plan, PlannedTarget
from farm_workers.fingerprints import filled, has_fingerprint, lacking
from farm_workers.secrets import HIDDEN, hide

_TARGET = TypeAdapter(PlannedTarget)


def with_secrets(plan: Plan, *, needed: bool = True) -> Plan:
    """Only what was not stored is taken from the job file: whatever else has changed there is ignored.

    A value that is neither there nor in the environment is an error if `needed`. Otherwise a secret is left
    out, and a fingerprint stays, which keeps its target from being run.
    """
    stored = [*plan.targets, *(model.reference.target for model in plan.models)]
    if not any(HIDDEN in repr(target) or target.lack() for target in stored):
        return plan
    targets: dict[str, PlannedTarget] = {}
    references: dict[str, PlannedTarget] = {}
    lack = f"{plan.file} no longer has it" if plan.file else "it came from no job file"
    if plan.file:
        try:
            job = load_job(Path(plan.file))
            targets = {target.name: target for target in job.targets}
            references = {model.name: model.reference.target for model in job.models}
        except BadInput as error:
            lack = f"the job file cannot be read ({error})"

    def whole(target: PlannedTarget, written: PlannedTarget | None) -> PlannedTarget:
        target, missing = restored(target, written, *targets.values())
        missing += ["packages" for line in target.packages if HIDDEN in line]
        if missing and needed:
            group, _, name = missing[0].rpartition(".")
            by_variable = group == "env" or (group and missing[0] in lacking(target.settings()))
            other_way = f", or set {name} in the environment" if by_variable else ""
            raise BadInput(
                f"the value of `{missing[0]}` of {target.name} was not stored, and {lack}. "
                f"Put it back in the job file{other_way}"
            )
        return target

    models = tuple(
        replace(m, reference=replace(m.reference, target=whole(m.reference.target, references.get(m.name))))
        for m in plan.models
    )
    return replace(plan, models=models, targets=tuple(whole(t, targets.get(t.name)) for t in plan.targets))


def restored(
    stored: PlannedTarget, written: PlannedTarget | None, *others: PlannedTarget
) -> tuple[PlannedTarget, list[str]]:
    """The target with the values that `written` or the environment has, and the keys that neither has.

    A value with a fingerprint can be checked, so any of the `others` may give it too.
    """
    target = stored
    for source in filter(None, (written, *others, stored)):
        masking = replace(stored.masking, known=source.masking.known)
        found = filled(target.settings(), masking, source.settings(), os.environ, secrets=source is written)
        target = replace(target, **found)
    env = {name: os.environ.get(name, v) if v == HIDDEN else v for name, v in target.env.items()}
    lines = {hide(line): line for line in written.packages} if written else {}
    target = replace(target, env=env, packages=tuple(lines.get(line, line) for line in target.packages))
    return _without_hidden(target, written)


def without_secrets(target: PlannedTarget) -> tuple[PlannedTarget, list[str]]:
    """The target less its secrets and with its fingerprints, and the keys of both."""
    return _without_hidden(_TARGET.validate_python(target.hidden()), target)


def _without_hidden(target: PlannedTarget, written: PlannedTarget | None) -> tuple[PlannedTarget, list[str]]:
    missing: list[str] = []

    def kept(settings: Mapping[str, Any], original: Any, key: str) -> dict[str, Any]:
        original = original if isinstance(original, Mapping) else {}
        found = {}
        for name, value in settings.items():
            if isinstance(value, Mapping):
                found[name] = kept(value, original.get(name), f"{key}.{name}")
            # The job may itself hold three stars, as a stop string for Markdown.
            elif HIDDEN in str(value) and value != original.get(name) and not has_fingerprint(value):
                missing.append(f"{key}.{name}")
            else:
                found[name] = value
        return found

    groups: dict[str, Any] = {
        g: kept(getattr(target, g), getattr(written, g, None), g) for g in SETTING_GROUPS
    }
    target = replace(target, **groups)
    return target, missing + lacking(target.settings())
