"""A canary with a tokenizer, for tests that need text without a large model."""

import shutil

from tokenizers import Tokenizer, models, pre_tokenizers

from farm.models.canary_cache import canary


def worded_model(folder, *words, name="llama"):
    """Its tokens are `words`, then w0, w1 and so on by id. Prompts are split at spaces."""
    shutil.copytree(canary(name).folder, folder)
    vocabulary = {words[token] if token < len(words) else f"w{token}": token for token in range(256)}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token="w255"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)


def words(start, count):
    return " ".join(f"w{10 + (start + 7 * step) % 240}" for step in range(count))
