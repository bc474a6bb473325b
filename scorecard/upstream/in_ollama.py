"""Shows that Ollama stops answering after clients hang up on streams. It leaves that server stuck.

    python in_ollama.py URL MODEL

Start a server of your own for it, with the default OLLAMA_NUM_PARALLEL of 1. A tiny model shows it soonest.
"""

import json
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

REQUESTS, AT_ONCE, PATIENCE_SECONDS = 600, 4, 20


def ask(url: str, model: str, hangs_up: bool, number: int) -> None:
    body = {"model": model, "messages": [{"role": "user", "content": f"hi {number % 4}"}], "stream": True}
    body |= {"max_tokens": (1, 8, 15, 31)[number % 4], "temperature": 0}
    data = json.dumps(body).encode()
    with urllib.request.urlopen(f"{url}/v1/chat/completions", data, PATIENCE_SECONDS) as reply:
        reply.readline() if hangs_up and number % 3 == 0 else reply.read()


def answered(url: str, model: str, hangs_up: bool) -> int:
    count = 0
    with ThreadPoolExecutor(AT_ONCE) as pool, suppress(TimeoutError):
        for _ in pool.map(partial(ask, url, model, hangs_up), range(REQUESTS)):
            count += 1
    return count


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("give the server's address and a model's name")
    for hanging_up in (False, True):
        count = answered(sys.argv[1], sys.argv[2], hanging_up)
        print(f"{'with' if hanging_up else 'without'} hanging up: {count} of {REQUESTS} answered")
