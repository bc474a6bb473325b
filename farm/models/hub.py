"""Models on the Hugging Face hub, and in its local cache when the hub is out of reach.

`huggingface_hub` is imported where it is used, so that folders and canaries do not wait for it.
"""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from farm import places
from farm.errors import BadInput, FarmError
from farm.models.folder import files_sha256, stand_in_hash
from farm.models.folder import tensor_shapes as shapes_in_file

_TIMEOUT = 10.0
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RepoFiles:
    """The files of one commit."""

    repo: str
    commit: str
    sizes: dict[str, int]
    #: Of the large files only.
    sha256: dict[str, str]
    parameters: int | None = None
    #: Read from the local cache, which may hold only some of the files.
    partial: bool = False


def listing(repo: str, revision: str | None) -> RepoFiles:
    """One request for a branch or tag that has not moved, and none for a commit seen before."""
    if revision and (known := _recall(repo, revision)):
        return known
    branch = f"{repo}@{revision or 'main'}"
    try:
        with _explained(repo, revision):
            found = _ask(repo, revision)
    except BadInput:
        raise
    except FarmError:
        cached = _recall(repo, str(places.recall("hub", branch))) or _in_cache(repo, revision)
        if cached is None:
            raise
        if not _offline():
            _log.warning("The hub is out of reach, so %s is the cached commit %s.", repo, cached.commit[:12])
        return cached
    if revision != found.commit:
        places.remember("hub", branch, found.commit)
    return found


def download(files: RepoFiles, names: Sequence[str]) -> Path:
    """The commit's folder in the hub's cache, with at least these files in it."""
    folder = _repo_folder(files.repo) / "snapshots" / files.commit
    if lacking := missing(files, names):
        from huggingface_hub import hf_hub_download

        with _explained(files.repo, files.commit), _no_progress_bars(), ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda name: hf_hub_download(files.repo, name, revision=files.commit), lacking))
    return folder


def missing(files: RepoFiles, names: Sequence[str]) -> list[str]:
    """Those that the hub's cache lacks."""
    folder = _repo_folder(files.repo) / "snapshots" / files.commit
    return [name for name in names if not (folder / name).is_file()]


def hashes(files: RepoFiles, names: Sequence[str], peek: bool) -> dict[str, str]:
    """The hub knows no SHA-256 for a file kept in Git itself, so that is downloaded, unless `peek`."""
    unknown = [name for name in names if name not in files.sha256]
    unread = missing(files, unknown) if peek else []
    read = [name for name in unknown if name not in unread]
    found = files.sha256 | files_sha256(download(files, read), read, peek)
    return {name: found.get(name) or stand_in_hash(f"{files.repo} {files.commit} {name}") for name in names}


def first_bytes(files: RepoFiles, name: str, count: int) -> bytes:
    from huggingface_hub import hf_hub_url
    from huggingface_hub.utils import (  # type: ignore[attr-defined]
        build_hf_headers,
        get_session,
        hf_raise_for_status,
    )

    headers = build_hf_headers() | {"Range": f"bytes=0-{min(count, files.sizes[name]) - 1}"}
    with _explained(files.repo, files.commit):
        reply = get_session().get(hf_hub_url(files.repo, name, revision=files.commit), headers=headers)
        hf_raise_for_status(reply)
    return bytes(reply.content)


def tensor_shapes(files: RepoFiles, name: str) -> dict[str, list[int]]:
    """Downloads only the file's header, and only once."""
    if not missing(files, [name]):
        return shapes_in_file(download(files, []) / name)
    key = f"{files.repo} {files.commit} {name}"
    if not isinstance(shapes := places.recall("hub", key), dict):
        from huggingface_hub.hf_api import HfApi

        with _explained(files.repo, files.commit):
            header = HfApi().parse_safetensors_file_metadata(files.repo, name, revision=files.commit)
        shapes = {tensor: info.shape for tensor, info in header.tensors.items()}
        places.remember("hub", key, shapes)
    return shapes


def _ask(repo: str, revision: str | None) -> RepoFiles:
    from huggingface_hub.hf_api import HfApi, RepoFile

    api = HfApi()
    info = api.model_info(repo, revision=revision, timeout=_TIMEOUT)
    commit = str(info.sha)
    if known := _recall(repo, commit):
        return known
    files = [f for f in api.list_repo_tree(repo, revision=commit, recursive=True) if isinstance(f, RepoFile)]
    hashes = {file.path: file.lfs.sha256 for file in files if file.lfs}
    # A gated repository lists its files to anyone, but with their hashes masked.
    shown = {name: digest for name, digest in hashes.items() if re.fullmatch("[0-9a-f]{64}", digest)}
    sizes = {file.path: file.size for file in files}
    found = RepoFiles(repo, commit, sizes, shown, info.safetensors.total if info.safetensors else None)
    if shown == hashes:
        places.remember("hub", f"{repo} {commit}", asdict(found))
    return found


def _recall(repo: str, commit: str) -> RepoFiles | None:
    known = places.recall("hub", f"{repo} {commit}")
    return RepoFiles(**known) if isinstance(known, dict) else None


def _in_cache(repo: str, revision: str | None) -> RepoFiles | None:
    """What other programs have downloaded."""
    reference = _repo_folder(repo) / "refs" / (revision or "main")
    commit = reference.read_text().strip() if reference.is_file() else revision or "main"
    folder = _repo_folder(repo) / "snapshots" / commit
    sizes = {f.relative_to(folder).as_posix(): f.stat().st_size for f in folder.rglob("*") if f.is_file()}
    return RepoFiles(repo, commit, sizes, {}, partial=True) if sizes else None


def _repo_folder(repo: str) -> Path:
    return cache_folder() / f"models--{repo.replace('/', '--')}"


def cache_folder() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).expanduser().absolute()


def _offline() -> bool:
    from huggingface_hub import constants

    return bool(constants.HF_HUB_OFFLINE)


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    from huggingface_hub.utils.tqdm import (
        are_progress_bars_disabled,
        disable_progress_bars,
        enable_progress_bars,
    )

    switch = not are_progress_bars_disabled() and "HF_HUB_DISABLE_PROGRESS_BARS" not in os.environ
    if switch:
        disable_progress_bars()
    try:
        yield
    finally:
        if switch:
            enable_progress_bars()


@contextmanager
def _explained(repo: str, revision: str | None) -> Iterator[None]:
    """Tell a model that cannot be had, which is bad input, from a hub that cannot be reached."""
    from huggingface_hub import errors

    try:
        yield
    except errors.GatedRepoError:
        raise BadInput(
            f"{repo} is gated. Ask for access at https://huggingface.co/{repo}, then set HF_TOKEN."
        ) from None
    except errors.HFValidationError:
        raise BadInput(f"{repo!r} is not a hub id. Write org/model, or ./model for a folder.") from None
    # Each major version of huggingface_hub raises the errors of a different HTTP library.
    except Exception as error:
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        if status in (401, 403, 404, 410):
            if revision and status == 404 and not isinstance(error, errors.RepositoryNotFoundError):
                raise BadInput(f"the hub has no revision {revision!r} of {repo}. Check both names.") from None
            raise BadInput(
                f"unknown model {repo!r}: the hub answered {status}. Check the spelling, "
                "set HF_TOKEN if it is private or gated, or start a folder's path with `./`."
            ) from None
        if _offline():
            raise FarmError(
                f"{repo} is not in the hub's local cache. Unset HF_HUB_OFFLINE to fetch it."
            ) from None
        # Not the error's own text, which can hold a signed address or a proxy's password.
        cause = f"HTTP {status}" if status else getattr(error, "strerror", None) or type(error).__name__
        raise FarmError(
            f"cannot get {repo} from the hub ({cause}). Check the network and the disk, or name a folder."
        ) from None
