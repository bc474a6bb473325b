"""The recipes of a job's miniatures. Each is made once, by one fixed release of transformers."""

import json
import logging
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from farm import places
from farm.environments import cache as environments
from farm.environments.workers import run_module
from farm.errors import BadInput
from farm.job.entries import SourceEntry
from farm.job.model_config import read_shape
from farm.job.origin import at
from farm.models.folder import read_config
from farm.models.miniatures import has_tokenizer, is_quantised, published
from farm.plan import content_hash
from farm_workers.canaries import mini

_TOPIC = "miniatures"
_SECONDS_EACH = 600
_log = logging.getLogger(__name__)


def with_recipes(entries: Iterable[SourceEntry]) -> dict[SourceEntry, SourceEntry]:
    """Each miniature, with its commit and recipe. One process makes all that are new."""
    asked, commits = {}, {}
    for entry in dict.fromkeys(entry for entry in entries if entry.kind == "mini"):
        with at(entry.where):
            folder, commits[entry] = published(entry.location, entry.revision)
            config = read_config(folder)
            # It refuses what is no language model.
            read_shape(config, lambda: 1)
        asked[entry] = {"config": config, "vocabulary": has_tokenizer(folder)}
    keys = {entry: content_hash([mini.MAKER, mini.REVISION, question]) for entry, question in asked.items()}
    answers = {key: places.recall(_TOPIC, key) for key in keys.values()}
    answers |= _made({key: asked[entry] for entry, key in keys.items() if not answers[key]})
    found = {}
    for entry, key in keys.items():
        if refusal := answers[key].get("refusal"):
            raise BadInput(f"{entry.where}: {entry.location} makes no miniature: {refusal}.")
        recipe = json.dumps(answers[key]["recipe"], sort_keys=True)
        found[entry] = replace(entry, revision=commits[entry], recipe=recipe)
    _say_what_is_left_out({found[entry]: question for entry, question in asked.items()})
    return found


def _made(asked: dict[str, Any]) -> dict[str, Any]:
    if not asked:
        return {}
    here = environments.satisfied_here([mini.MAKER])
    python = sys.executable if here else environments.build(environments.resolve([mini.MAKER])).python
    with tempfile.TemporaryDirectory(prefix="farm-miniatures-") as scratch:
        files = {key: Path(scratch, key) for key in asked}
        for key, file in files.items():
            file.write_text(json.dumps(asked[key]))
        run_module(python, mini.__name__, list(files.values()), {}, _SECONDS_EACH * len(files))
        answers = {key: json.loads(file.read_bytes()) for key, file in files.items()}
    for key, answer in answers.items():
        if "recipe" in answer:
            places.remember(_TOPIC, key, answer)
    return answers


def _say_what_is_left_out(asked: dict[SourceEntry, Any]) -> None:
    for entry, question in asked.items():
        name = f"The miniature of {entry.location}"
        if is_quantised(entry.location, entry.revision):
            _log.warning("%s leaves out the checkpoint's quantisation.", name)
        if not question["vocabulary"]:
            _log.warning(
                "%s has the farm's own small tokenizer, since the model has no tokenizer.json.", name
            )
