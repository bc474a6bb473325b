"""`python bare_llama.py GGUF IDS.json THREADS` scores every position with llama-cpp-python."""

import json
import sys
from pathlib import Path

from llama_cpp import Llama

prompts, threads = json.loads(Path(sys.argv[2]).read_text()), int(sys.argv[3])
options = {"n_ctx": 1024, "n_threads": threads, "n_threads_batch": threads, "verbose": False}
llama = Llama(sys.argv[1], logits_all=True, **options)
for ids in prompts:
    llama.reset()
    llama.eval(ids)
