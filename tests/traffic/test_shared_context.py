"""llama-server fails requests when its slots' shared context is full, which is no fault of any reply."""

import threading
import time
from types import SimpleNamespace

from farm_workers.engines.server.desks import LlamaDesk, OpenAiDesk
from farm_workers.traffic.records import Reply

FULL = "HTTP 500: Context size has been exceeded."


def test_a_request_is_wrong_for_lack_of_room_only_if_it_also_fails_alone(monkeypatch):
    flying, tries, together = [], [], threading.Barrier(4)

    def answer(_, ask):
        flying.append(ask.number)
        tries.append(ask.number)
        if tries.count(ask.number) == 1:
            together.wait()
        crowded = len(flying) > 1 or tries.count(ask.number) == 1
        time.sleep(0.01)
        flying.remove(ask.number)
        return Reply(error={2: FULL, 3: "HTTP 500: broken"}.get(ask.number, FULL if crowded else None))

    monkeypatch.setattr(OpenAiDesk, "_answer", answer)
    desk = LlamaDesk(SimpleNamespace(client=None, context=lambda: 512, target=SimpleNamespace(serve="")))
    for number in range(4):
        desk.send(SimpleNamespace(number=number))
    replies = {}
    while len(replies) < 4:
        replies |= desk.collect()
    assert [replies[number].error for number in range(4)] == [None, None, FULL, "HTTP 500: broken"]
    assert tries.count(3) == 1
