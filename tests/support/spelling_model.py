"""A canary whose tokens spell text: bytes, a few longer pieces, an end token and a chat template."""

import json
import shutil

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from farm.models.canary_cache import canary

SPECIAL = ["<pad>", "<s>", "</s>"]
MERGES = [("a", "b"), ("t", "h"), ("th", "e"), ("i", "n"), ("Ġ", "a"), ("e", "r")]
TEMPLATE = "{% for m in messages %}<s>{{ m.role[0] }}:{{ m.content }}\n{% endfor %}<s>a:"
TEXTS = ["the other tab in a lab", "Neither inn was better than the abbey, (1) and [2]!"]


def spelling_model(folder, name="llama"):
    shutil.copytree(canary(name).folder, folder)
    # No valid text has these bytes.
    alphabet = sorted(set(pre_tokenizers.ByteLevel.alphabet()) - set("÷øùúûüýþÿ"))
    tokens = [*SPECIAL, *alphabet, *map("".join, MERGES)]
    tokenizer = Tokenizer(models.BPE({token: id_ for id_, token in enumerate(tokens)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    named = dict(zip(("pad_token", "bos_token", "eos_token"), SPECIAL, strict=True))
    config = named | {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    ids = {f"{key}_id": id_ for id_, key in enumerate(named)}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | ids))
    (folder / "generation_config.json").write_text(json.dumps(ids))
    return folder
