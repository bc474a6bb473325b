"""What a person would write without the farm: `python bare.py MODEL IDS.json` saves each prompt's logits."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM

model = AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.float32)
for index, ids in enumerate(json.loads(Path(sys.argv[2]).read_text())):
    with torch.no_grad():
        np.save(f"bare{index}.npy", model(torch.tensor([ids])).logits[0].numpy())
