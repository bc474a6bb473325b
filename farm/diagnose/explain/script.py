"""The reproducer's script. Its text depends on the path alone: all else is data in case.json."""

from farm_workers.paths import PATH_TABLE

_OPENING = '''\
"""Compares transformers' logits with the expected ones, and exits with 1 if they are too far apart.

Needs torch, numpy and transformers. Usage: python reproduce.py [MODEL_FOLDER]
"""

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

here = Path(__file__).resolve().parent
case = json.loads((here / "case.json").read_text("utf-8"))
os.environ.update(case["env"])  # Some are read when torch is imported.
consents = ("use_kernels", "kernel_config", "allow_all_kernels", "trust_remote_code")
if not any(map(case["options"].get, consents)):
    os.environ["USE_HUB_KERNELS"] = "NO"

import numpy as np
import torch
import transformers

torch.set_num_threads(case["threads"])
torch.set_grad_enabled(False)
options = {"trust_remote_code": False, "use_safetensors": True, **case["options"]}
if case["dtype"]:
    renamed = tuple(map(int, transformers.__version__.split(".")[:2])) >= (4, 56)
    options["dtype" if renamed else "torch_dtype"] = getattr(torch, case["dtype"])
if case["device"] == "cuda" and find_spec("accelerate"):
    options.setdefault("device_map", "auto" if torch.cuda.device_count() > 1 else "cuda")
source = sys.argv[1] if len(sys.argv) > 1 else case["hub_id"] or here / case["folder"]
model = transformers.AutoModelForCausalLM.from_pretrained(source, revision=case["revision"], **options)
if "device_map" not in options:
    model.to(case["device"])
ids = torch.tensor([case["ids"]], device=model.device)

'''

_PREFILL = """\
logits = model(ids).logits[0]
"""

_THROUGH_CACHE = """\
pieces, carried = [], {}
for start in range(0, ids.shape[1], case["step"]):
    piece = ids[:, start : start + case["step"]]
    if "cache_params" in carried:
        carried["cache_position"] = torch.arange(start, start + piece.shape[1], device=model.device)
    output = model(piece, use_cache=True, **carried)
    name = next(name for name in ("cache", "past_key_values", "cache_params", "state") if name in output)
    carried = {name: output[name]}
    pieces.append(output.logits[0])
logits = torch.cat(pieces)
"""

_BATCHED = """\
batch = case["calls"][-1]
width, pad = max(map(len, batch)), getattr(model.config, "pad_token_id", None)
pad = pad if pad in range(model.get_input_embeddings().num_embeddings) else 0
padded = torch.tensor([[pad] * (width - len(row)) + row for row in batch], device=model.device)
mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in batch], device=model.device)
arguments = {"attention_mask": mask}
if "position_ids" in inspect.signature(model.forward).parameters:
    arguments["position_ids"] = (mask.cumsum(-1) - 1).clamp(min=0)
logits = model(padded, **arguments).logits[batch.index(case["ids"]), -ids.shape[1] :]
"""

_GENERATE = """\
def force(so_far, scores):
    forced = torch.full_like(scores, -torch.inf)
    forced[:, ids[0, min(so_far.shape[1], ids.shape[1] - 1)]] = 0
    return forced


rows = []
while len(rows) < ids.shape[1]:  # generate stops at an EOS
    wanted = ids.shape[1] - len(rows)
    fixed = {
        "max_new_tokens": min(wanted, case["generate_options"].get("max_new_tokens") or wanted),
        "logits_processor": transformers.LogitsProcessorList([force]),
        "return_dict_in_generate": True,
        "output_logits": True,
    }
    rows += model.generate(ids[:, : len(rows) + 1], **{**case["generate_options"], **fixed}).logits
logits = torch.stack([row[0] for row in rows])
"""

_REPEAT = """\
for earlier in case["calls"][:-1]:
    model(torch.tensor(earlier, device=model.device))
logits = model(ids).logits[0]
"""

_CLOSING = """
expected = np.load(here / "expected.npy")
found = logits[case["positions"]].double().cpu().numpy()
difference = np.where(found == expected, 0, found - expected)
error = difference.std(axis=1).mean()  # A constant added to a row changes no probability.
print(f"transformers {transformers.__version__}, torch {torch.__version__}, {model.dtype}")
print(f"logit error {error:.3g} (largest {np.abs(difference).max():.3g}); the limit is {case['limit']:.3g}")
print("OK" if error <= case["limit"] else "MISMATCH")
sys.exit(0 if error <= case["limit"] else 1)
"""

_BODIES = {
    "prefill": _PREFILL,
    "decode": _THROUGH_CACHE,
    "chunked": _THROUGH_CACHE,
    "batched": _BATCHED,
    "generate": _GENERATE,
    "repeat": _REPEAT,
}


def has_script(path: str) -> bool:
    return PATH_TABLE[PATH_TABLE[path].first_half_of or path].is_captured


def script_for(path: str) -> str:
    opening = (
        _OPENING.replace("import json", "import inspect\nimport json") if path == "batched" else _OPENING
    )
    return opening + _BODIES[path] + _CLOSING
