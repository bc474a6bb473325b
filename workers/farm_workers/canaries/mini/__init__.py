"""Miniatures: a published checkpoint's own config, made small, with seeded weights.

`python -m farm_workers.canaries.mini` makes their recipes, which takes transformers. History is kept under
the hash of a miniature's bytes, so a config that gives a recipe today must always give the same one.
"""

from __future__ import annotations

from farm_workers.canaries import seeded_prompts, zoo

#: It names the tensors. It stays when the reference moves to a later release.
MAKER = "transformers==5.27.1"
#: Raised when a recipe that no engine could use is mended, so that no node keeps the old one.
REVISION = 2
WINDOW = 32
#: Past the windows, and past the 128 tokens in an engine's block or in a chunk of a recurrent layer.
_LENGTHS = (12, 1, 135, 20)


def prompts() -> list[list[int]]:
    return seeded_prompts(_LENGTHS, zoo.BOS, zoo.EOS, zoo.FIRST_RESERVED)
