"""Which values of settings are known to hold no secret. No rule finds every secret, so this lists the rest.

Series and references are found by hashes of settings as they are stored. So a change to these lists needs a
migration, as one to `farm_workers.secrets` does.
"""

from __future__ import annotations

import re
from collections.abc import Mapping

#: Harmless under any name. A number of six digits or more could be a PIN or an account.
_PLAIN = re.compile(
    r"|true|false|yes|no|on|off|auto|none|null|all|default|enabled?|disabled?|fast|slow|low|medium|high"
    r"|trace|debug|verbose|info|warn|warning|error|critical|fatal|quiet|((c|[a-z]{2}_[a-z]{2})\.)?utf-?8"
    r"|-?\d{1,5}([kmg]i?b?)?|-?\d{0,5}\.\d{1,9}|\d(\.\d+)?e[-+]?\d{1,2}|\d{1,3}([,-]\d{1,3})+"
    r"|v?\d{1,5}(\.\d{1,6}){1,3}(\.?(a|b|rc|dev|post)\d{1,8})?"
    r"|(torch\.)?(b?f(loat|p)?(16|32|64)|half|(int|fp|nf|mxfp|nvfp)[48](_e\dm\d)?)|[it]?q\d(_[01a-z]{1,3}){1,2}"
    r"|cpu|xpu|mps|cuda(:\d{1,2})?|eager|sdpa|flash_attention_\d|static|dynamic|ieee|tf32|serve|localhost",
    re.IGNORECASE | re.ASCII,
)
#: Names whose values come from a fixed set of words.
_CHOICE = re.compile(
    r"(\w+_)?(implementation|impl|dtype|backend|precision|activation|act|quant|quantization|method|mode|format"
    r"|types?|level|verbosity|policy|strategy|scheme|scaling|arch|arch_list|isa|capability|instructions)"
    r"|(PYTORCH|TORCH[A-Z]*|ATEN|CUDA|CUBLAS|CUDNN|MKL|OMP|ONEDNN|DNNL|OPENBLAS|VLLM|GGML)_\w*"
    r"(CONF|CONFIG|CORETYPE|CBWR|BIND|PLACES|ORDER|LOADING)"
    r"|(\w+_)?type_[kv]|ct[kv]|q|activation_function|device|device_map|custom_ops|\w+_SOCKET_IFNAME",
    re.IGNORECASE,
)
#: Names whose values are counts, which may be long.
_COUNT = re.compile(
    r"(\w+_)?(len|length|size|bytes|tokens|token_ids?|ids|memory|seed|ctx|c|theta|base|embeddings|window|limit)",
    re.IGNORECASE,
)
#: Names whose values name a model, a program, a variable or a special token.
_LABEL = re.compile(
    r"(\w+_)?(model|model_name|tokenizer|revision|version|parser|program|key_variable|token|stop)"
    r"|alias|m|cc|cxx|march",
    re.IGNORECASE,
)
_DIGEST = re.compile(r"(\w+_)?(commit|revision|sha|sha256)", re.IGNORECASE)
_PLACE = re.compile(r"\w*(PATH|HOME|_DIR|_CACHE|_ROOT|_FILE|FILENAMES|_FOLDER)|program", re.IGNORECASE)

#: A piece of a name: short, or up to three words and a number. Random text is neither.
_PIECE = re.compile(r"[A-Za-z0-9]{1,8}|(?=.{1,20}$)([A-Z]?[a-z]{2,}|[A-Z]{2,}){1,3}\d{0,4}")
#: Base64 can start with a slash too, but hardly ever with a word between two.
_ROOTED = re.compile(r"(~|\.{1,2}|/[a-z]{3,12})(/[\w.@+-]*)+", re.ASCII)
_URL = re.compile(r"https?://[a-z0-9.-]+(:\d{1,5})?(/([a-z._-]{0,16}\d{0,4}))*")


def is_harmless(name: str, value: object) -> bool:
    """Whether a value may leave the team: a number, a switch, or one of a known set of words."""
    if isinstance(value, list | tuple):
        return all(is_harmless(name, item) for item in value)
    if isinstance(value, Mapping):
        return False
    text = str(value)
    if isinstance(value, float) or _PLAIN.fullmatch(text):
        return True
    if text.isascii() and text.isdecimal():
        is_round = len(text) <= 15 and not (int(text) % 1000 and int(text) % 1024)
        return is_round or bool(_COUNT.fullmatch(name))
    return bool(_CHOICE.fullmatch(name)) and _is_wording(text, ".:,;+_-")


def may_be_stored(name: str, value: object) -> bool:
    """The archive also holds what says where things are: paths, plain URLs, commits and models' names."""
    text = str(value)
    return bool(
        is_harmless(name, value)
        or all(map(_ROOTED.fullmatch, text.split(":")))
        or (_PLACE.fullmatch(name) and all(part.startswith(("/", "~/", "./")) for part in text.split(":")))
        or _URL.fullmatch(text)
        or (_DIGEST.fullmatch(name) and re.fullmatch(r"[0-9a-f]{7,64}", text))
        or (any(it.fullmatch(name) for it in (_LABEL, _CHOICE, _PLACE)) and _is_wording(text, ".:,+_-/<|>"))
        or re.fullmatch(r"\W{1,4}", text)
    )


def _is_wording(text: str, punctuation: str) -> bool:
    pieces = re.split(f"[{re.escape(punctuation)}]", text)
    return len(text) <= 96 and all(map(_PIECE.fullmatch, filter(None, pieces)))
