"""A server on loopback that gives a numpy model's scores in each dialect's shapes, with faults to order.

SGLang's shapes follow its source. The others follow the real servers, which the long tests also run.
"""

import json
import os
import signal
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from farm.logits import as_floats
from farm_workers.interface import Prompt

sys.path.insert(0, str(Path(__file__).parents[2] / "examples"))
from numpy_llama import NumpyScorer


class ModelServer(ThreadingHTTPServer):
    """The model's tokens are the words w0, w1 and so on."""

    def __init__(self, folder, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.scorer = NumpyScorer(Path(folder), "float32")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.name, self.version, self.most_logprobs, self.noise = "model", "1.0", 20, 0.0
        #: What of the OpenAI API it has: `echo`, `ids` or only `chat`.
        self.offers = "echo"
        #: What llama-server says of its weights.
        self.meta = None
        #: Changes each reply before it is sent. It may return a status, bytes, or both.
        self.spoil = lambda reply: reply
        self.keys, self.in_flight, self.most_in_flight, self.lock = set(), 0, 0, threading.Lock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def scores(self, ids, k, given=()):
        """For each position, its top k and the token that came next, as {id: log-probability}."""
        rows = np.concatenate([as_floats(values) for _, values in self.scorer.prefill([Prompt(tuple(ids))])])
        rows = rows + np.random.default_rng(1).normal(0, self.noise, rows.shape)
        rows = log_softmax(rows.astype("f4"), axis=1)
        listed = []
        for row, following in zip(rows, [*ids[1:], *given, None], strict=False):
            tokens = [*np.argsort(-row)[:k].tolist(), *([] if following is None else [following])]
            listed.append({token: float(row[token]) for token in tokens})
        return listed

    def continuation(self, ids, k, count, allowed=None):
        ids, steps = list(ids), []
        for _ in range(count):
            top = self.scores(ids, max(k or 1, 1), allowed or ())[-1]
            ids.append(allowed[0] if allowed else max(top, key=top.get))
            steps.append((ids[-1], top))
        return steps

    def answer(self, path, body):
        if path.endswith("/models"):
            return {"data": [{"id": self.name, "meta": self.meta}]}
        if path in ("/version", "/server_info", "/props"):
            return {"version": self.version, "build_info": self.version}
        if path == "/completion":
            return self._llama(body)
        k = body.get("top_logprobs") or body.get("top_logprobs_num") or body.get("logprobs") or 0
        if k > self.most_logprobs:
            return 400
        if path == "/generate":
            return self._sglang(body, k)
        if path == "/v1/chat/completions":
            return self._chat(body, k)
        if path == "/tokenize":
            return {"tokens": _ids(body.get("prompt") or body["messages"][0]["content"])}
        return self._completion(body, k) if path == "/v1/completions" and self.offers != "chat" else 404

    def _completion(self, body, k):
        ids = _ids(body["prompt"])
        name = "token_id:{}".format if body.get("return_tokens_as_token_ids") else "w{}".format
        steps = self.continuation(ids, k, body["max_tokens"], body.get("allowed_token_ids"))
        if body.get("echo") and self.offers == "echo":
            steps = [(ids[0], None), *zip(ids[1:], self.scores(ids, k), strict=False), *steps]
        choice = {
            "logprobs": {
                "tokens": [name(token) for token, _ in steps],
                "token_logprobs": [top and top[token] for token, top in steps],
                "top_logprobs": [top and {name(t): value for t, value in top.items()} for _, top in steps],
            }
        }
        if "prompt_logprobs" in body:
            ranked = [{t: {"logprob": value} for t, value in top.items()} for top in self.scores(ids, k)[:-1]]
            choice |= {"prompt_logprobs": [None, *ranked], "prompt_token_ids": ids}
        return {"model": self.name, "choices": [choice], "usage": {"prompt_tokens": len(ids)}}

    def _chat(self, body, k):
        ids = _ids(body["messages"][0]["content"])
        content = [
            {
                "token": f"w{token}",
                "logprob": top[token],
                "top_logprobs": [{"token": f"w{t}", "logprob": value} for t, value in top.items()],
            }
            for token, top in self.continuation(ids, k, body["max_tokens"])
        ]
        usage = {"prompt_tokens": len(ids)}
        return {"model": self.name, "choices": [{"logprobs": {"content": content}}], "usage": usage}

    def _llama(self, body):
        top = self.scores(body["prompt"], body["n_probs"])[-1]
        listed = [{"id": token, "token": f"w{token}", "logprob": value} for token, value in top.items()]
        return {"completion_probabilities": [listed[0] | {"top_logprobs": listed}]}

    def _sglang(self, body, k):
        ids = body["input_ids"]
        *given, last = self.scores(ids, max(k, 1))
        own = [[None, ids[0], None], *([top[t], t, None] for t, top in zip(ids[1:], given, strict=True))]
        tops = [[[value, t, None] for t, value in list(top.items())[:k]] for top in (*given, last)]
        info = {
            "prompt_tokens": len(ids),
            "output_token_logprobs": tops[-1][:1],
            "output_top_logprobs": tops[-1:],
        }
        if body.get("logprob_start_len") == 0:
            return {
                "meta_info": info | {"input_token_logprobs": own, "input_top_logprobs": [None, *tops[:-1]]}
            }
        return {
            "meta_info": info
            | {"input_token_logprobs": [[None, ids[-1], None]], "input_top_logprobs": [None]}
        }


def _ids(prompt):
    return [int(word[1:]) for word in prompt.split()] if isinstance(prompt, str) else prompt


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(self.server.answer(self.path, {}))

    def do_POST(self):
        server = self.server
        with server.lock:
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(0.002)
        reply = server.answer(self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        reply = reply if isinstance(reply, int) else server.spoil(reply)
        with server.lock:
            server.in_flight -= 1
        self._send(reply)

    def _send(self, reply):
        self.server.keys.add(self.headers["Authorization"])
        reply = (reply, b"no") if isinstance(reply, int) else reply
        status, body = reply if isinstance(reply, tuple) else (200, reply)
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {
            "Content-Length": len(body),
            "Retry-After": 0,
            "Location": self.server.url,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    folder, host, port, pid_file, *flags = sys.argv[1:]
    started = ModelServer(folder, int(port))
    Path(pid_file).write_text(str(os.getpid()))
    print("started with", *flags, flush=True)
    if "noisy" in flags:
        started.noise = 1.0
    if "refuse" in flags:
        started.spoil = lambda reply: (400, " ".join(flags).encode())
    if "hang" in flags:
        started.spoil = lambda reply: time.sleep(600)
    if "mortal" in flags:
        # It takes its end from the first line of this file, and leaves the rest to the next server.
        fates = Path(pid_file).with_name("fates")
        fate, _, rest = fates.read_text().partition("\n")
        fates.write_text(rest)
        if fate:
            when, how = fate.split()
            signal.signal(signal.SIGTERM, lambda *_: os._exit(0))

            def end(_):
                os.kill(os.getpid(), signal.Signals[how])
                time.sleep(600)

            started.spoil = end(None) if when == "loading" else end
    started.serve_forever()
