"""Keeps transformers from running kernels off the hub that the job did not allow, and names those that ran.

transformers downloads and imports them whatever `trust_remote_code` says. Its own switch does not cover
attention or quantisation, so the one function that fetches them is watched too.
"""

from __future__ import annotations

import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from farm_workers.engines import allows_hub_code
from farm_workers.interface import Refused

_SWITCH = "USE_HUB_KERNELS"


class _Gate:
    """There is one for the process, as there is one `kernels` package."""

    def __init__(self) -> None:
        self._options: Mapping[str, Any] = {}
        self._watching = self._switched_off = False
        self._refusal: Refused | None = None
        #: The commit of each repository that has been imported.
        self._fetched: dict[str, str] = {}
        #: The repositories that have replaced a layer of any model.
        self._for_layers: set[str] = set()

    @contextmanager
    def loading(self, options: Mapping[str, Any]) -> Iterator[None]:
        """These options stay in force after the block, since some kernels are fetched on first use."""
        self._options, self._refusal = options, None
        if not allows_hub_code(options):
            os.environ[_SWITCH], self._switched_off = "NO", True
        elif self._switched_off:
            os.environ.pop(_SWITCH, None)
        if not self._watching and find_spec("kernels"):
            self._watch()
        try:
            yield
        except Exception as error:
            # transformers puts an exception of its own in the refusal's place.
            if self._refusal not in (None, error):
                raise Refused(str(self._refusal)) from error
            raise

    def in_use(self, network: Any) -> str:
        """As `owner/name@commit`. Kernels stay imported, so those of earlier models' layers are left out."""
        own: set[str] = set()
        if self._fetched and (inspect := getattr(sys.modules["kernels"], "get_kernelized_layers", None)):
            found = inspect(network)
            own = {
                getattr(each.repo, "_repo_id", "") for kind in vars(found).values() for each in kind.values()
            }
            self._for_layers |= own
        used = self._fetched.keys() - (self._for_layers - own)
        return ", ".join(f"{repo}@{self._fetched[repo]}" for repo in sorted(used))

    def _watch(self) -> None:
        self._watching = True
        try:
            fetch = import_module("kernels").get_kernel
        except Exception:  # transformers cannot use a package that fails on import either.
            return

        @functools.wraps(fetch)
        def get_kernel(repo_id: str, *args: Any, **kwargs: Any) -> Any:
            self._check(repo_id)
            module = fetch(repo_id, *args, **kwargs)
            commit = re.search(r"snapshots/([0-9a-f]{40})/", str(getattr(module, "__file__", "")))
            self._fetched[repo_id] = commit[1] if commit else "local"
            return module

        # Both packages import the function by name, in modules that differ from release to release.
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in ("kernels", "transformers") and module is not None:
                vars(module).update(
                    {key: get_kernel for key, value in vars(module).items() if value is fetch}
                )

    def _check(self, repo_id: str) -> None:
        named = re.findall(r"[\w.-]+/[\w.-]+", str(self._options.get("attn_implementation")))
        if not allows_hub_code(self._options) and repo_id not in named:
            self._refusal = Refused(
                f"transformers wants to download and run the kernel {repo_id} from the hub. "
                "To allow that, give the target `options: {use_kernels: true}`"
            )
            raise self._refusal


GATE = _Gate()
