"""Where a model comes from.

Planning resolves it to a revision and a hash, without downloading its weights. Each node then fetches its
files, and checks that they are the planned ones.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from farm import places
from farm.errors import BadInput, FarmError
from farm.models import hub
from farm.models.adapters import open_adapter
from farm.models.canary_cache import canary
from farm.models.folder import (
    Contents,
    file_sha256,
    inspect,
    quantisation,
    read_config,
    small_files,
    tensor_shapes,
    unhashed_rivals,
    weight_files,
    weights_hash,
)
from farm.models.miniatures import miniature
from farm.plan import Gguf, Source, content_hash
from farm_workers import lora
from farm_workers.checkpoints.headers import count_parameters
from farm_workers.file_cache import file_hash, gguf_files, gguf_parts, whole_hash
from farm_workers.interface import Refused, Unsupported

_SAME_PATH = "Put the same files at the same path on every node, or use the hub."
_EMBEDDING = re.compile(r"(^|\.)(embed_tokens|wte|word_embeddings|tok_embeddings|lm_head)\.weight$")
#: A header is mostly the vocabulary and its merges, which take under 100 bytes a token.
_GGUF_HEADER_BYTES = 32 << 20
_FIXES = {
    "folder": f"It changed after the sweep was planned, or this node has another copy. {_SAME_PATH}",
    "hub": "The hub's local cache is damaged: delete this model from it.",
    **dict.fromkeys(("canary", "mini"), "Install the same logit-farm on every node."),
}


def resolve(
    kind: str, location: str, revision: str | None = None, recipe: str | None = None, peek: bool = False
) -> Contents:
    """With `peek`, no weights are downloaded or hashed, so the hash may be a stand-in."""
    if kind == "gguf":
        gguf = resolve_gguf(*_lone(location), revision, peek)
        if not peek:
            return _gguf_model(gguf, fetch_gguf(gguf))
        with _headers_of(gguf) as file:
            return _gguf_model(gguf, file)
    if kind == "hub":
        return _hub_model(hub.listing(location, revision), peek)
    if kind == "mini":
        return replace(miniature(location, revision, str(recipe), not peek), revision=revision)
    return inspect(Path(location), peek) if kind == "folder" else canary(location, recipe)


def embedding_rows(source: Source, contents: Contents) -> int | None:
    """The size of the vocabulary, from the headers of the weight files."""
    if source.kind == "hub" and not (files := hub.listing(source.location, source.revision)).partial:
        headers = (hub.tensor_shapes(files, name) for name in weight_files(contents.folder, files.sizes))
    else:
        names = weight_files(contents.folder, os.listdir(contents.folder))
        headers = (tensor_shapes(contents.folder / name) for name in names)
    shapes = (shape for header in headers for name, shape in header.items() if _EMBEDDING.search(name))
    return next((shape[0] for shape in shapes if len(shape) == 2), None)


def resolve_gguf(file: str, repo: str | None = None, revision: str | None = None, peek: bool = False) -> Gguf:
    parts = gguf_parts(file)
    if repo is None:
        try:
            with open(file, "rb") as stream:
                if stream.read(4) != b"GGUF":
                    raise BadInput(f"{file} is not a GGUF file. Copy or download it again.")
            return Gguf(file, whole_hash([file_sha256(part, peek) for part in parts]))
        except OSError as error:
            message = f"cannot read {error.filename}: {error.strerror}. Check the path and its owner."
            raise BadInput(message) from None
    files = hub.listing(repo, revision)
    if lacking := next((part for part in parts if part not in files.sizes), None):
        if files.partial:
            raise FarmError(
                f"the hub is out of reach, and its local cache lacks {repo}/{lacking}. Go online once."
            )
        others = ", ".join(sorted(name for name in files.sizes if name.endswith(".gguf"))[:30])
        raise BadInput(f"{repo} has no file {lacking!r}. Its GGUF files are: {others or 'none'}.")
    return Gguf(file, whole_hash(list(hub.hashes(files, parts, peek).values())), repo, files.commit)


@contextmanager
def _headers_of(gguf: Gguf) -> Iterator[Path]:
    """The GGUF if it is here. Otherwise a copy that has its headers, with holes in place of its weights."""
    if not gguf.repo:
        yield Path(gguf.file)
        return
    files, parts = hub.listing(gguf.repo, gguf.revision), gguf_parts(gguf.file)
    if not hub.missing(files, parts):
        yield hub.download(files, parts) / gguf.file
        return
    with tempfile.TemporaryDirectory() as scratch:
        for part in parts:
            with Path(scratch, Path(part).name).open("wb") as copy:
                copy.write(hub.first_bytes(files, part, _GGUF_HEADER_BYTES))
                copy.truncate(files.sizes[part])
        yield Path(scratch, Path(gguf.file).name)


def missing_files(source: Source) -> Iterator[tuple[str, int]]:
    """What a node would download for a model, by name and size."""
    if source.kind == "gguf":
        yield from missing_gguf_files(lone_gguf(source))
    elif source.kind == "hub":
        files = hub.listing(source.location, source.revision)
        yield from _missing(files, source.location, weight_files(hub.download(files, []), files.sizes))
    if (adapter := source.adapter) and adapter.kind == "hub":
        yield from _missing(hub.listing(adapter.location, adapter.revision), adapter.location, [lora.WEIGHTS])


def missing_gguf_files(gguf: Gguf) -> Iterator[tuple[str, int]]:
    if gguf.repo:
        files = hub.listing(gguf.repo, gguf.revision)
        yield from _missing(files, f"{gguf.repo}/{gguf.file}", gguf_parts(gguf.file))


def _missing(files: hub.RepoFiles, label: str, names: list[str]) -> Iterator[tuple[str, int]]:
    if size := sum(files.sizes[name] for name in hub.missing(files, names)):
        yield label, size


def config_folder(source: Source) -> Path:
    """Where planning has left the model's config and tokenizer. Nothing is downloaded or hashed."""
    if source.kind == "gguf":
        return resolve(source.kind, source.location, source.revision, peek=True).folder
    return fetch(source, weights=False)


def lone_gguf(source: Source) -> Gguf:
    file, repo = _lone(source.location)
    return Gguf(file, source.base_hash, repo, source.revision)


def _lone(location: str) -> tuple[str, str | None]:
    """The file and the repository of a GGUF that is a model by itself."""
    if os.path.isabs(location):
        return location, None
    owner, name, file = location.split("/", 2)
    return file, f"{owner}/{name}"


def _gguf_model(gguf: Gguf, file: Path) -> Contents:
    from farm.models.convert.lone_gguf import described

    try:
        folder, parameters = described(file, gguf.sha256)
    except Refused as error:
        raise BadInput(f"{error}. Check the file, or download it again.") from None
    except Unsupported as error:
        raise BadInput(f"{error}. Name its original too, as in {{source: org/model, gguf: FILE}}.") from None
    return Contents(folder, read_config(folder), gguf.sha256, parameters, gguf.revision)


def _lone_folder(source: Source, weights: bool) -> Path:
    from farm.models.convert import Converter, dequantised_folder

    fetched = fetch_gguf(gguf := lone_gguf(source))
    folder = _gguf_model(gguf, fetched).folder
    with Converter() as converter:
        return dequantised_folder(converter, fetched, gguf.sha256, folder) if weights else folder


def _hub_model(files: hub.RepoFiles, peek: bool) -> Contents:
    if files.partial:
        try:
            return replace(inspect(hub.download(files, []), peek), revision=files.commit)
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
    width = 4 if "float32" in (config.get("dtype"), config.get("torch_dtype")) else 2
    parameters = files.parameters or sum(files.sizes[name] for name in names) // width
    if settings := quantisation(config, folder):
        # The hub counts stored elements, and one of those may hold eight weights.
        with suppress(FarmError), ThreadPoolExecutor(8) as pool:
            headers = pool.map(partial(hub.tensor_shapes, files), names)
            shapes = {name: shape for header in headers for name, shape in header.items()}
            parameters = count_parameters(shapes, settings)
    digest = weights_hash(config, hub.hashes(files, names, peek))
    method = settings["quant_method"] if settings else None
    return Contents(folder, config, digest, parameters, files.commit, method)


def fetch(source: Source, weights: bool = True) -> Path:
    """The model's folder. With `weights=False` it may hold only the config and the tokenizer."""
    with _on_this_node(source.location):
        if source.kind == "gguf":
            return _lone_folder(source, weights)
        if source.kind == "canary":
            folder = canary(source.location, source.recipe).folder
        elif source.kind == "mini":
            folder = miniature(source.location, source.revision, str(source.recipe), weights).folder
        elif source.kind == "hub":
            files = hub.listing(source.location, source.revision)
            folder = hub.download(files, small_files(files.sizes))
            if weights:
                hub.download(files, weight_files(folder, files.sizes))
        elif not os.path.isdir(folder := Path(source.location)):
            raise FarmError(f"the folder {folder} is missing on this node. {_SAME_PATH}")
        if not weights:
            read_config(folder)
        elif (found := inspect(folder).weights_hash) != source.base_hash:
            raise FarmError(
                f"the weights or config in {folder} are different on this node: they hash to {found[:12]}, "
                f"not {source.base_hash[:12]}. {_FIXES[source.kind]}"
            )
        elif rivals := unhashed_rivals(folder):
            return _view(folder, rivals)
    return folder


def _view(folder: Path, hidden: set[str]) -> Path:
    """A folder of links to the others, so that what an engine loads is what was hashed."""
    shown = sorted(set(os.listdir(folder)) - hidden)
    view = places.cache_dir() / "views" / content_hash([str(folder.absolute()), shown])[:20]
    if not view.exists():
        view.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=view.parent) as scratch:
            (draft := Path(scratch, "view")).mkdir()
            for name in shown:
                (draft / name).symlink_to(folder.absolute() / name)
            # Another process may have made it meanwhile.
            with suppress(OSError):
                draft.rename(view)
    return view


def fetch_adapter(source: Source) -> Path | None:
    if (adapter := source.adapter) is None:
        return None
    with _on_this_node(adapter.location):
        found = open_adapter(adapter.kind, adapter.location, adapter.revision)
    if found.hash != adapter.hash:
        raise FarmError(f"the adapter in {found.folder} is different on this node. {_FIXES[adapter.kind]}")
    return found.folder


def fetch_gguf(gguf: Gguf) -> Path:
    with _on_this_node(gguf.file):
        file = Path(gguf.file)
        if gguf.repo:
            file = hub.download(hub.listing(gguf.repo, gguf.revision), gguf_parts(gguf.file)) / gguf.file
        elif not os.path.isfile(file):
            raise FarmError(f"the file {file} is missing on this node. {_SAME_PATH}")
        parts = [file_sha256(part) for part in gguf_files(file)]
        # A sweep that an earlier release planned has the hash of the first part alone.
        if gguf.sha256 not in (found := whole_hash(parts), parts[0]):
            raise FarmError(
                f"{file} is different on this node: it hashes to {found[:12]}, not {gguf.sha256[:12]}. "
                f"{_FIXES['hub' if gguf.repo else 'folder']}"
            )
    return file


def quantised_here(digest: str) -> Path:
    """A GGUF that an engine on this node has quantised."""
    cache = places.cache_dir()
    newest_first = sorted((cache / "quantised").glob("*.gguf"), key=os.path.getmtime, reverse=True)
    if found := next((file for file in newest_first if file_hash(file, cache) == digest), None):
        return found
    raise FarmError("the GGUF that the run read is not in this node's cache")


@contextmanager
def _on_this_node(name: str) -> Iterator[None]:
    """The job was good when it was planned, so what fails now is the node."""
    try:
        yield
    except (BadInput, OSError) as error:
        raise FarmError(f"cannot use {name} on this node: {error}") from None
