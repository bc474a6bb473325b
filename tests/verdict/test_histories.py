from collections import Counter

import pytest

from tests.verdict.histories import play

#: Each of these seeds has shown a fault in the rules.
ONCE_BROKEN = (59, 108, 210, 214, 333, 445, 489, 490, 593, 697, 700, 708, 765)


@pytest.mark.slow
def test_random_histories_keep_every_promise(tmp_path):
    seen = Counter()
    for outcome in play(tmp_path, [*range(16), *ONCE_BROKEN]):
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
