"""After a sweep, stores how far its runs are from their like, so that the figures outlast pruning."""

from functools import partial

from farm.drift.distances import record_pairs
from farm.drift.pairs import Pair, pairs_of_sweep, stored
from farm.errors import FarmError
from farm.fleet.cluster import Cluster
from farm.fleet.placement import for_archive
from farm.progress import Progress
from farm.store.database import Connection, Database
from farm.store.sweeps import load_sweep
from farm.sweep import tasks


def keep_distances(database: Database, cluster: Cluster, progress: Progress, sweep_id: int) -> None:
    """The verdicts are in already, so a failure here is only a warning."""
    try:
        lacking = database.read(partial(unmeasured, sweep_id=sweep_id))
        # Identical runs are settled by their hashes. The others' logits are read on a node.
        record_pairs(database, [pair for pair in lacking if pair.a.logits_hash == pair.b.logits_hash])
        differing = [pair for pair in lacking if pair.a.logits_hash != pair.b.logits_hash]
        if differing and (nodes := cluster.alive()):
            node = for_archive(nodes)
            cluster.call(tasks.record_pairs, node, database, differing)
    except FarmError as error:
        progress.say(f"the distances between runs were not measured ({error}); `farm drift` tries again")


def unmeasured(connection: Connection, sweep_id: int) -> list[Pair]:
    pairs = [] if load_sweep(connection, sweep_id).trial else pairs_of_sweep(connection, sweep_id)
    known = stored(connection, pairs)
    return [pair for pair in pairs if pair not in known]
