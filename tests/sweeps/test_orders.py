from types import SimpleNamespace

from farm.plan import PlannedPrompt
from farm.sweep.orders import NodeOrders
from farm_workers.protocol import Order


def test_a_model_with_long_prompts_shares_its_process_with_fewer_others():
    lengths = {f"short{number}": 10 for number in range(19)} | {"long": 250}
    models = {
        name: SimpleNamespace(prompts=(PlannedPrompt(0, (1,) * length),), parameters=1)
        for name, length in lengths.items()
    }
    orders = tuple(Order(key, name, "prefill", (0,)) for key, name in enumerate(models))
    work = NodeOrders("hf", None, SimpleNamespace(threads=None, gpus=0), (), 1, models, {}, orders)
    first, second = work.split(2)
    assert "long" in first.models and (len(first.models), len(second.models)) == (8, 12)
    assert sorted(order.key for order in first.orders + second.orders) == list(range(20))
    assert all(order.model in part.models for part in (first, second) for order in part.orders)
