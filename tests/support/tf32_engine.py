"""transformers in float32 with attention's products in TF32, as in vLLM's Triton kernel on Ampere."""

import torch

from farm_workers.engines.transformers import TransformersEngine
from farm_workers.engines.vllm.arguments import precision


def _dot(left, right):
    """Tensor cores drop the last 13 bits of each factor, without rounding."""
    left, right = ((x.contiguous().view(torch.int32) & -(1 << 13)).view(x.dtype) for x in (left, right))
    return left @ right


def _attend(query, key, value, *, scale, **_):
    key, value = (x.repeat_interleave(query.shape[1] // key.shape[1], 1) for x in (key, value))
    scores = _dot(query, key.mT) * scale
    return _dot((scores + torch.full_like(scores, -torch.inf).triu(1)).softmax(-1), value)


class Tf32Engine(TransformersEngine):
    def load(self, model):
        torch.nn.functional.scaled_dot_product_attention = _attend
        scorer = super().load(model)
        scorer._settings["arithmetic"] = "tf32-cut"
        scorer.precision = precision({"dtype": "float32", "quantization": "none", "arithmetic": "tf32-cut"})
        return scorer
