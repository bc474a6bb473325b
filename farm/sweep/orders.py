"""One target's orders on one node, and the updates that the node sends back as it carries them out.

An order (`farm_workers.protocol.Order`) is the unit of work: one path over some prompts of one model. Each
run is one order, whose key is the run's id. References and twins are computed by orders too.
"""

from collections import Counter
from dataclasses import dataclass, replace

from farm.errors import Obstacle
from farm.fleet.nodes import Node
from farm.plan import PlannedModel, PlannedTarget
from farm.store.catalogue import StoredModel
from farm_workers.interface import AUDIT_PATHS
from farm_workers.paths import READING
from farm_workers.protocol import Message, Order, Restarted

#: A second process pays off only from this many models, since it must import the engine again.
_MODELS_PER_PROCESS = 8


@dataclass(frozen=True)
class NodeOrders:
    #: Its name on progress bars and in messages.
    label: str
    node: Node
    target: PlannedTarget
    #: The target's packages, resolved. Empty if they are exact pins that a node may have already.
    lock: tuple[str, ...]
    threads: int
    models: dict[str, PlannedModel]
    stored: dict[str, StoredModel]
    orders: tuple[Order, ...]
    samplers: tuple[dict[str, float], ...] = ()
    #: Whether another node of the same class may take over if the node is lost.
    movable: bool = True

    def split(self, cpus: int) -> list["NodeOrders"]:
        """Tiny models get one thread each, so only more processes can use more CPUs. No model is divided."""
        tiny = self.threads == 1 and self.target.threads is None and not self.target.gpus
        count = min(cpus, len(self.models) // _MODELS_PER_PROCESS) if tiny else 1
        if count < 2:
            return [self]
        return [
            replace(
                self,
                label=f"{self.label} ({number} of {count})",
                models={name: model for name, model in self.models.items() if name in share},
                orders=tuple(order for order in self.orders if order.model in share),
            )
            for number, share in enumerate(self._shares(count), 1)
        ]

    def _shares(self, count: int) -> list[dict[str, float]]:
        """The models of each process with their costs, dealt from the largest so that all end together."""
        sizes = Counter[str]()
        for order in self.orders:
            sizes[order.model] += self.positions(order)
        shares: list[dict[str, float]] = [{} for _ in range(count)]
        for name in sorted(sizes, key=lambda name: (sizes[name], self.models[name].parameters), reverse=True):
            # A tiny model's time goes on its calls, and longer prompts put more positions into each.
            min(shares, key=lambda share: sum(share.values()))[name] = sizes[name] ** 0.5
        return [share for share in shares if share]

    def size(self) -> str:
        """In words. A token counts once, however many paths or twins score it."""
        if all(order.path == READING for order in self.orders):
            return f"the replies of {len({order.record_id for order in self.orders})} of the runs"
        scored = ((self.models[order.model], slot) for order in self.orders for slot in order.slots)
        tokens = sum({(m.source.weights_hash, slot): len(m.prompts[slot].ids) for m, slot in scored}.values())
        ways = len({(order.path, order.role) for order in self.orders})
        return f"{tokens:,} tokens" + (f" in {ways} ways" if ways > 1 else "")

    def positions(self, order: Order) -> int:
        """The size of an order, for showing progress."""
        if order.path in AUDIT_PATHS:
            return 1
        prompts = self.models[order.model].prompts
        return sum(len(prompts[slot].positions(order.path)) for slot in order.slots)


@dataclass(frozen=True)
class Advanced:
    """Sent by a task as it works. The first one shows that it has started."""

    positions: int
    #: The order that they belong to. An engine takes its orders in whichever sequence saves loading a model.
    key: int | None = None


@dataclass(frozen=True)
class Ended:
    """Sent by a task when an order is over, and its outcome is stored."""

    key: int
    #: Why it was not scored.
    obstacle: Obstacle | None = None


@dataclass(frozen=True)
class Generated:
    """An order whose server chose its own tokens. Its run is pending until the reference has scored them."""

    order: Order
    target: PlannedTarget
    #: For `Ingest` to take then. They hold only a few dozen short rows for each prompt.
    messages: tuple[Message, ...]


Update = Generated | Advanced | Ended | Restarted
