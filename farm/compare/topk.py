"""Reads top-k JSON, and works out what its numbers are and how they were rounded."""

import ast
import json
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from farm.compare.sides import Listed, ListedScores, Side
from farm.errors import BadInput
from farm.job.text_files import FENCE, read_text
from farm.measure.listed import FLOAT32_STEP
from farm.text import shown
from farm_workers.logprobs import ScoredSequence, Token, Unreadable, Written, prompts_in

_LARGEST_FILE = 256 << 20
#: OpenAI's value for a token too unlikely to report.
_UNLIKELY = -9999.0
#: A softmax in bfloat16 may add up to this much more than 1.
_EXCESS = 0.02


@dataclass(frozen=True)
class _Notation:
    probabilities: bool
    #: The most decimal places, and the most significant digits, that any number has.
    places: int
    digits: int

    def rounding(self, value: float) -> float:
        leading = math.floor(math.log10(abs(value))) if value else -self.places
        return 0.5 * 10.0 ** max(-self.places, leading + 1 - self.digits)

    def logprob(self, value: float) -> tuple[float, float]:
        """With how far rounding may have moved it."""
        if not math.isfinite(value):
            return math.nan, 0.0
        logprob, slack = value, self.rounding(value)
        if self.probabilities:
            logprob, slack = math.log(value), -math.log1p(-min(slack / value, 0.5))
        return logprob, slack + FLOAT32_STEP * (1 + abs(logprob))

    def is_absent(self, value: float) -> bool:
        return value == 0 if self.probabilities else value <= _UNLIKELY


def read_topk(path: Path) -> Side:
    """One JSON value, or one on each line."""
    # A stream saved as it came has a prefix on each line, and a last line that is not JSON.
    text = re.sub(r"(?m)^data: ?(\[DONE\])?", "", read_text(path, _LARGEST_FILE))
    decoder = json.JSONDecoder(object_pairs_hook=partial(_unique, path))
    documents, at = [], json.decoder.WHITESPACE.match(text).end()  # type: ignore[attr-defined]
    try:
        while at < len(text):
            document, end = decoder.raw_decode(text, at)
            documents.append(document)
            at = json.decoder.WHITESPACE.match(text, end).end()  # type: ignore[attr-defined]
        if not documents:
            raise BadInput(f"{path} is empty")
        return from_topk(str(path), documents[0] if len(documents) == 1 else documents)
    except json.JSONDecodeError as error:
        if "Logprob(" in text:
            return from_topk(str(path), _printed(path, text))
        problem = FENCE if text.startswith("```", error.pos) else f"not valid JSON: {error.msg}"
        raise BadInput(f"{path}:{error.lineno}:{error.colno}: {problem}") from None
    except (RecursionError, ValueError):
        raise BadInput(f"{path} is nested too deeply, or has too long a number, to be top-k data") from None


def _printed(path: Path, text: str) -> Any:
    """As vLLM's tests print positions: {59: Logprob(logprob=-4.07, rank=1)}. It is parsed, and never run."""

    def value_of(node: ast.AST | None) -> Any:
        if isinstance(node, ast.Call):
            return {keyword.arg: value_of(keyword.value) for keyword in node.keywords}
        if isinstance(node, ast.Dict):
            return dict(zip(map(value_of, node.keys), map(value_of, node.values), strict=True))
        if isinstance(node, ast.List):
            return list(map(value_of, node.elts))
        assert node is not None
        written = ast.unparse(node)
        return float(written) if written in ("nan", "inf", "-inf") else ast.literal_eval(node)

    try:
        found = [value_of(getattr(line, "value", line)) for line in ast.parse(text.strip()).body]
    except (SyntaxError, ValueError, TypeError, AssertionError, RecursionError, MemoryError):
        raise BadInput(
            f"{path}: keep only the printed maps of Logprob(...), with no text around them"
        ) from None
    return found[0] if len(found) == 1 else found


def from_topk(name: str, value: Any) -> Side:
    try:
        prompts = list(prompts_in(value, f"{name}: $"))
    except Unreadable as error:
        raise BadInput(str(error)) from None
    notation = _notation(name, [position for prompt in prompts for position in prompt.positions])
    counts, seen, labels = Counter(prompt.label for prompt in prompts), Counter[str](), []
    for label in (prompt.label for prompt in prompts):
        numbered = f"{label}[{seen[label]}]" if label else str(seen[label])
        labels.append(label if label and counts[label] == 1 else numbered)
        seen[label] += 1
    by_id, by_text = (
        tuple(_listing(label, prompt, notation, spell) for label, prompt in zip(labels, prompts, strict=True))
        for spell in (_by_id, _by_text)
    )
    return Side(name, by_id, by_text=by_text)


def _by_id(token: Token) -> str:
    return str(token.text if token.id is None else token.id)


def _by_text(token: Token) -> str:
    return str(token.id if token.text is None else token.text)


def _listing(
    label: str, prompt: ScoredSequence, notation: _Notation, spell: Callable[[Token], str]
) -> ListedScores:
    positions = tuple(_listed(position, notation, spell) for position in prompt.positions)
    return ListedScores(label, positions, prompt.echoed, prompt.first and spell(prompt.first))


def _unique(path: Path, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise BadInput(f"{path}: the key {shown(key)} is given twice. Key the tokens by their ids")
    return found


def _notation(name: str, positions: list[Written]) -> _Notation:
    values = [value for position in positions for _, value in position.entries if math.isfinite(value)]
    if not any(position.entries for position in positions):
        raise BadInput(f"{name} lists no tokens. Ask the server for logprobs and top_logprobs")
    written = [Decimal(repr(value)).normalize().as_tuple() for value in values if value > _UNLIKELY]
    return _Notation(
        # A log-probability can be a last bit above 0.
        probabilities=min(values, default=0) >= 0 and max(values, default=0) > 1e-30,
        # 0.0 and 1.0 are taken to be exact, not rounded to whole numbers.
        places=max((-int(number.exponent) for number in written), default=0) or 17,
        digits=max((len(number.digits) for number in written if int(number.exponent) < 0), default=17),
    )


def _listed(position: Written, notation: _Notation, spell: Callable[[Token], str]) -> Listed:
    chosen = position.chosen and spell(position.chosen)
    present = [(spell(token), value) for token, value in position.entries if not notation.is_absent(value)]
    entries = [(token, notation.logprob(value)) for token, value in present]
    if sum(math.exp(min(logprob - slack, 1)) for _, (logprob, slack) in entries) > 1 + _EXCESS:
        kind = "probabilities" if notation.probabilities else "log-probabilities"
        raise BadInput(
            f"{position.where}: as {kind} these add up to more than 1. Give probabilities or "
            "log-probabilities throughout, not percentages or raw logits"
        )
    # A server may add the chosen token to the top k, however unlikely it is.
    others = [logprob + slack for token, (logprob, slack) in entries if token != chosen]
    ceiling = min(others, default=0.0)
    if len(present) < len(position.entries) and notation.probabilities:
        ceiling = min(ceiling, math.log(notation.rounding(0) + 1e-38))
    repeated = frozenset(
        token for token, count in Counter(token for token, _ in entries).items() if count > 1
    )
    kept = {token: value for token, value in entries if token not in repeated}
    return Listed(kept, ceiling, chosen, repeated)
