"""Shows the faults that traffic found in llama-server, with nothing of the farm and no download.

    python in_llama_server.py LLAMA_SERVER [FAULT ...]

Each prints what the server replies, and what it replies once the cause is taken away. They should be equal.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import gguf
import numpy as np

WIDTH = 32
TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "xy"]
PROMPT = list(range(70, 110))
SPELT = {"grammar": 'root ::= "abcdef"', "temperature": 0, "stream": True}
#: Sends a request, and gives the events of its reply.
Post = Callable[..., list[Any]]


def write(file: Path, tensors: dict[str, tuple[int, ...]], describe: Callable[[Any], None]) -> Path:
    writer, random = gguf.GGUFWriter(file, "llama"), np.random.default_rng(0)
    describe(writer)
    for name, shape in tensors.items():
        values = random.normal(0, 0.3, shape) if shape[1:] else np.ones(shape)
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return file


def model(folder: Path) -> Path:
    def describe(writer: Any) -> None:
        writer.add_context_length(512)
        writer.add_block_count(1)
        writer.add_head_count(1)
        writer.add_embedding_length(WIDTH)
        writer.add_feed_forward_length(WIDTH)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_tokenizer_model("llama")
        writer.add_token_list(TOKENS)
        writer.add_token_types([2, 3, 3, *[6] * 256, 1])

    square = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
    tensors: dict[str, tuple[int, ...]] = {f"blk.0.{name}.weight": (WIDTH, WIDTH) for name in square}
    tensors |= {f"{name}_norm.weight": (WIDTH,) for name in ("blk.0.attn", "blk.0.ffn", "output")}
    return write(folder / "model.gguf", tensors | {"token_embd.weight": (len(TOKENS), WIDTH)}, describe)


def adapter(folder: Path) -> Path:
    def describe(writer: Any) -> None:
        writer.add_type("adapter")
        writer.add_string("adapter.type", "lora")
        writer.add_float32("adapter.lora.alpha", 8)

    factors = {"blk.0.attn_v.weight.lora_a": (8, WIDTH), "blk.0.attn_v.weight.lora_b": (WIDTH, 8)}
    return write(folder / "adapter.gguf", dict(factors), describe)


@contextmanager
def server(program: str, folder: Path, slots: int) -> Iterator[Post]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -t 1 -np {slots} --chat-template chatml".split()
    files = ["-m", str(model(folder)), "--lora-scaled", f"{adapter(folder)}:0"]
    process = subprocess.Popen(
        [program, *files, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path: str, **body: Any) -> list[Any]:
        lines = opener.open(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode())
        return [json.loads(line.removeprefix(b"data:")) for line in lines if b"{" in line]

    try:
        while process.poll() is None:
            with suppress(OSError):
                opener.open(f"http://127.0.0.1:{port}/health")
                break
            time.sleep(0.2)
        yield post
    finally:
        process.kill()
        process.wait()


def held_back_text(post: Post) -> tuple[Any, Any]:
    """A stream that reaches its limit never sends the text that could have begun a stop string."""

    def text(stop: list[str]) -> str:
        events = post("/completion", prompt=PROMPT, n_predict=3, stop=stop, **SPELT)
        return "".join(event["content"] for event in events)

    return text(["cX"]), text([])


def held_back_scores(post: Post) -> tuple[Any, Any]:
    """A streamed chat has no scores for a token whose text was held back."""

    def scored(stop: list[str]) -> list[str]:
        chat = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 5, "logprobs": True}
        parts = (
            part for e in post("/v1/chat/completions", stop=stop, **chat, **SPELT) for part in e["choices"]
        )
        return [step["token"] for part in parts for step in (part.get("logprobs") or {}).get("content", ())]

    return scored(["cX"]), scored([])


def score(post: Post, prompt: list[int], **more: Any) -> float:
    [reply] = post("/completion", prompt=prompt, n_predict=1, n_probs=1, grammar=SPELT["grammar"], **more)
    return round(float(reply["completion_probabilities"][0]["logprob"]), 2)


def last_adapters_cache(post: Post) -> tuple[Any, Any]:
    """A request that names no adapter goes on from the cache that its slot made with one."""
    score(post, PROMPT, lora=[{"id": 0, "scale": 1}])
    return score(post, PROMPT), score(post, PROMPT, cache_prompt=False)


def saved_prompts_adapter(post: Post) -> tuple[Any, Any]:
    """Prompts that are put aside in memory are found again by their tokens, whatever their adapter was."""
    adapted = {"lora": [{"id": 0, "scale": 1}]}
    score(post, PROMPT)
    score(post, PROMPT[::-1], **adapted)
    return score(post, PROMPT, **adapted), score(post, PROMPT, cache_prompt=False, **adapted)


def late_copy(post: Post) -> tuple[Any, Any]:
    """A prompt's cache is copied to a further choice's slot at the next step, whoever has it by then."""
    ours, *others = ([token + shift for token in PROMPT] for shift in (10, 20, 30, 40))
    for prompt in (ours, *others):
        score(post, prompt)
    # With only one token to write, no step follows until the next request has been given a slot.
    post("/completion", prompt=PROMPT, n=2, n_predict=1, grammar=SPELT["grammar"])
    return score(post, ours), score(post, ours, cache_prompt=False)


FAULTS = {
    each.__name__.replace("_", "-"): each
    for each in (held_back_text, held_back_scores, last_adapters_cache, saved_prompts_adapter, late_copy)
}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not FAULTS.keys() >= set(sys.argv[2:]):
        sys.exit(f"give the path of llama-server, and any of: {', '.join(FAULTS)}")
    for name in sys.argv[2:] or FAULTS:
        slots = 2 if name == "late-copy" else 1
        with tempfile.TemporaryDirectory() as scratch, server(sys.argv[1], Path(scratch), slots) as sender:
            print("{}: {!r}, and without the cause {!r}".format(name, *FAULTS[name](sender)))
