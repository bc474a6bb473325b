"""What must hold after a round."""

import hashlib
from collections import Counter

from sqlalchemy import func, select

from farm.progress import Progress
from farm.store.blocks import Blocks
from farm.store.matrices import read_matrix
from farm.store.schema import baseline_records, block_data, finding_records, pins, sweeps
from farm.store.stored_runs import prompts_of, sweep_runs
from farm.store.verify import verify


def outcome(database):
    """All that a fault must leave unchanged, once it is known that the archive is whole."""
    assert verify(database, Progress()).problems == []
    store = Blocks(database)
    with database.connect() as connection:
        assert connection.scalars(select(sweeps.c.state)).all() == ["finished"]
        runs = sweep_runs(connection, 1, reruns=True)
        assert all(run.state == "scored" and run.verdict for run in runs), [(r.state, r.cause) for r in runs]
        places = Counter((run.path, run.rerun_of and run.node) for run in runs)
        assert set(places.values()) == {1}, f"duplicate runs: {places}"
        return {
            # A rerun is on a second node only if one was alive, so reruns count as a set.
            "runs": {
                (run.path, bool(run.rerun_of), run.verdict, run.mean_kl, _logits(store, connection, run))
                for run in runs
            },
            "baselines": connection.execute(
                select(baseline_records.c.verified, baseline_records.c.run_count)
            ).all(),
            "findings": connection.execute(select(finding_records.c.state, finding_records.c.scope)).all(),
            "references": connection.scalar(select(func.count()).select_from(pins)),
        }


def _logits(store, connection, run):
    digest = hashlib.sha256()
    for prompt in prompts_of(connection, run.id):
        for block in read_matrix(store, prompt.matrix_id):
            digest.update(block.tobytes())
    return digest.hexdigest()


def check_flipped_byte(farm, database, chance):
    """`farm db verify` passes the archive, then names a block in which one byte has been flipped."""
    farm.run("db", "verify")

    def flip(connection):
        block_id, data = chance.choice(connection.execute(select(block_data)).all())
        spoiled = bytearray(data)
        spoiled[chance.randrange(len(data))] ^= 0xFF
        connection.execute(block_data.update().filter_by(block_id=block_id), {"data": bytes(spoiled)})
        return block_id

    block_id = database.write(flip)
    done = farm.run("db", "verify", status=3)
    assert f"block {block_id} is damaged" in done.stdout + done.stderr
