"""Pinning a model to a revision and a hash, without downloading its weights."""

import re
from dataclasses import replace
from pathlib import Path

from farm.errors import BadInput, FarmError
from farm.models import hub
from farm.models.canary_cache import canary
from farm.models.folder import Contents, inspect, read_config, small_files, weight_files
from farm.models.hashing import file_sha256, files_sha256, weights_hash
from farm.plan import Gguf


def resolve(kind: str, location: str, revision: str | None = None) -> Contents:
    if kind == "hub":
        return _hub_model(hub.listing(location, revision))
    return inspect(Path(location)) if kind == "folder" else canary(location)


def resolve_gguf(file: str, repo: str | None = None, revision: str | None = None) -> Gguf:
    if repo is None:
        try:
            with open(file, "rb") as stream:
                if stream.read(4) != b"GGUF":
                    raise BadInput(f"{file} is not a GGUF file. Copy or download it again.")
            return Gguf(file, file_sha256(file))
        except OSError as error:
            raise BadInput(f"cannot read {file}: {error.strerror}. Check the path and its owner.") from None
    files = hub.listing(repo, revision)
    if file not in files.sizes:
        if files.partial:
            raise FarmError(
                f"the hub is out of reach, and its local cache lacks {repo}/{file}. Go online once."
            )
        others = ", ".join(sorted(name for name in files.sizes if name.endswith(".gguf"))[:30])
        raise BadInput(f"{repo} has no file {file!r}. Its GGUF files are: {others or 'none'}.")
    digest = files.sha256.get(file) or file_sha256(hub.download(files, [file]) / file)
    return Gguf(file, digest, repo, files.commit)


def gguf_parts(file: str) -> list[str]:
    """The files of a GGUF. llama.cpp is given the first of a split one, and finds the rest beside it."""
    split = re.fullmatch(r"(.*)-00001-of-(\d{5})\.gguf", file)
    if not split:
        return [file]
    return [f"{split[1]}-{part:05}-of-{split[2]}.gguf" for part in range(1, int(split[2]) + 1)]


def _hub_model(files: hub.Listing) -> Contents:
    if files.partial:
        try:
            return replace(inspect(hub.download(files, [])), revision=files.commit)
        except BadInput:
            message = f"the hub is out of reach, and its local cache holds only a part of {files.repo}."
            raise FarmError(f"{message} Go online once, or name a folder.") from None
    if "config.json" not in files.sizes:
        raise BadInput(
            f"{files.repo} has no config.json. Name the model that it was made from; "
            "a GGUF goes under that model's `gguf` key."
        )
    folder = hub.download(files, small_files(files.sizes))
    config = read_config(folder)
    names = weight_files(folder, files.sizes)
    # The hub knows no SHA-256 for a file kept in Git itself, but such a file is small.
    unhashed = [name for name in names if name not in files.sha256]
    hashes = files.sha256 | files_sha256(hub.download(files, unhashed), unhashed)
    width = 4 if "float32" in (config.get("dtype"), config.get("torch_dtype")) else 2
    parameters = files.parameters or sum(files.sizes[name] for name in names) // width
    digest = weights_hash(config, {name: hashes[name] for name in names})
    return Contents(folder, config, digest, parameters, files.commit)
