from collections import Counter

import pytest

from tests.verdict.histories import play


@pytest.mark.slow
def test_random_histories_keep_every_promise(empty_archive, tmp_path):
    seen = sum((play(empty_archive, tmp_path, seed) for seed in range(24)), Counter())
    assert min(seen[each] for each in ("regression", "accepted", "new", "identical", "noise", "fixes")) >= 5
