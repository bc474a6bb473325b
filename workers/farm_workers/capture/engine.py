"""The transformers engine, watched as it scores each order's first prompt."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from itertools import count

from farm_workers import capture
from farm_workers.capture.recorder import Recorder
from farm_workers.capture.tracker import Tracker
from farm_workers.engines import source_facts
from farm_workers.engines.transformers import TransformersEngine
from farm_workers.engines.transformers.scorer import TransformersScorer
from farm_workers.interface import Model, Prompt, Rows, Scorer
from farm_workers.paths import PATH_TABLE, Method


class CapturingEngine(TransformersEngine):
    def software(self) -> dict[str, str]:
        return super().software() | source_facts("transformers")

    def load(self, model: Model) -> Scorer:
        scorer = super().load(model)
        assert isinstance(scorer, TransformersScorer)
        folder, positions = capture.begin(self.target.dtype)
        tracker = Tracker(scorer.network)
        orders = count()

        def watched(score: Method, stepping: bool) -> Method:
            def path(prompts: Sequence[Prompt]) -> Iterator[Rows]:
                order = next(orders)
                tracker.follow(prompts[0].ids, stepping)
                # Later orders are shorter forms of the first, of which only the logits are wanted.
                recorder = None if order else Recorder(scorer.network, tracker, positions)
                try:
                    yield from score(prompts)
                finally:
                    if recorder:
                        recorder.finish(folder)
                (folder / capture.calls_file(order)).write_text(json.dumps(tracker.calls()))

            return path

        for each in PATH_TABLE.values():
            if each.method and each.is_captured:
                setattr(scorer, each.name, watched(each.method(scorer), each.stepping))
        return scorer
