from collections import Counter

import pytest

from tests.verdict.histories import play


@pytest.mark.slow
def test_random_histories_keep_every_promise(tmp_path):
    seen = Counter()
    for outcome in play(tmp_path, [*range(20), 59, 108, 210, 214, 333]):
        if isinstance(outcome, AssertionError):
            raise outcome
        seen += outcome
    assert (
        min(
            seen[each]
            for each in ("regression", "accepted", "new", "identical", "noise", "fixes", "known", "probes")
        )
        >= 5
    )
