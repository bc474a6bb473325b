"""A miniature's files: its recipe's weights, beside the published model's tokenizer and defaults."""

import json
import os
import re
from pathlib import Path

from farm.errors import BadInput
from farm.models import hub
from farm.models.canary_cache import built
from farm.models.folder import Contents, quantisation, read_config, read_json
from farm_workers.canaries import tokenizer
from farm_workers.checkpoints.formats import MODELOPT_FILE

_GENERATION = "generation_config.json"
_OF_IDS = re.compile(r"_ids?$|suppress_tokens$")
_KEPT = re.compile(
    r"(tokenizer(_config)?|vocab|special_tokens_map|added_tokens|generation_config|\w*processor_config)\.json"
    r"|chat_template\.(jinja|json)|merges\.txt|(tokenizer|spiece)\.model"
)


def published(location: str, revision: str | None) -> tuple[Path, str | None]:
    """The folder with the model's config and tokenizer, and its commit. No weights are downloaded."""
    if os.path.isabs(location):
        if not os.path.isdir(location):
            raise BadInput(f"{location} is not a folder. Name the folder that holds config.json.")
        return Path(location), None
    files = hub.listing(location, revision)
    names = [name for name in files.sizes if name == "config.json" or _KEPT.fullmatch(name)]
    return hub.download(files, names), files.commit


def is_quantised(location: str, revision: str | None) -> bool:
    """Whether the published model is. Its miniature never is."""
    folder, commit = published(location, revision)
    names = os.listdir(folder) if os.path.isabs(location) else hub.listing(location, commit).sizes
    return MODELOPT_FILE in names or bool(quantisation(read_config(folder), folder))


def has_tokenizer(folder: Path) -> bool:
    return (folder / "tokenizer.json").is_file()


def miniature(location: str, revision: str | None, recipe: str, weights: bool = True) -> Contents:
    """Without `weights`, none are written, and the hash may be a stand-in."""
    folder, _ = published(location, revision)
    if has_tokenizer(folder):
        beside = {file.name: file.read_bytes() for file in folder.iterdir() if _KEPT.fullmatch(file.name)}
    else:
        beside = dict(tokenizer.files())
        if (folder / _GENERATION).is_file():
            # Its ids are those of the tokenizer that is missing.
            defaults = read_json(folder / _GENERATION)
            kept = {key: value for key, value in defaults.items() if not _OF_IDS.search(key)}
            beside[_GENERATION] = json.dumps(kept).encode()
    return built(f"mini/{Path(location).name}", json.loads(recipe), beside, weights)
