"""Pairs the two sides' prompts and positions, or says why they cannot be compared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from farm.compare.sides import Chunk, Listed, ListedScores, Matrix, Scores, Side
from farm.errors import BadInput
from farm.text import shown

#: With fewer tokens listed, a near-tie could leave two honest sides with none in common.
_ENOUGH_TOKENS = 5

#: Words the error for one prompt, from what differs, its value on each side, and the fix.
_Differ = Callable[[str, object, object, str], BadInput]


@dataclass(frozen=True)
class AlignedScores:
    a: Scores
    b: Scores
    #: Positions in the prompt.
    span: range


def align(a: Side, b: Side, notes: list[str]) -> list[AlignedScores]:
    a, b = _spelled_alike(a, b, notes)
    _check_spelling(a, b)
    pairs = (_on_shared_positions(x, y) for x, y in _prompts(a, b, notes))
    return [AlignedScores(x, y, _span(a, b, x, y, notes)) for x, y in pairs]


def _on_shared_positions(x: Scores, y: Scores) -> tuple[Scores, Scores]:
    """For a side that has only some of its prompt's rows, as a job's `keep` leaves it."""
    if isinstance(x, Chunk) or isinstance(y, Chunk) or not (x.at or y.at):
        return x, y
    mine, theirs = ({at: row for row, at in enumerate(each.at or range(each.length))} for each in (x, y))
    if not (shared := tuple(at for at in mine if at in theirs)):
        raise BadInput(f"prompt {x.label}: the two sides have no position in common")
    for whole, kept in ((x, y), (y, x)):
        if kept.at and not whole.at and not whole.ids and whole.length < kept.at[-1]:
            raise BadInput(
                f"prompt {x.label}: one side has only some positions, and the other does not say which"
            )

    def cut(scores: Matrix | ListedScores, rows: tuple[int, ...]) -> Scores:
        if isinstance(scores, Matrix):
            return replace(scores, length=len(rows), at=shared, rows=rows)
        return replace(
            scores, positions=tuple(scores.positions[row] for row in rows), at=shared, echoed=False
        )

    return cut(x, tuple(map(mine.__getitem__, shared))), cut(y, tuple(map(theirs.__getitem__, shared)))


def _spelled_alike(a: Side, b: Side, notes: list[str]) -> tuple[Side, Side]:
    """Tokens go by their ids, unless two lists have more in common by their texts."""
    if not (a.by_text and b.by_text):
        return _with_ids_only(a, notes), _with_ids_only(b, notes)
    texts = replace(a, prompts=a.by_text), replace(b, prompts=b.by_text)
    return max((a, b), texts, key=lambda sides: len(_tokens(sides[0]) & _tokens(sides[1])))


def _with_ids_only(side: Side, notes: list[str]) -> Side:
    """vLLM gives ids for the prompt's positions, and by default only texts for the generated ones."""
    prompts = []
    for scores in side.prompts:
        if isinstance(scores, ListedScores) and scores.echoed:
            numbered = [all(map(_is_id, position.logprobs)) for position in scores.positions]
            if 0 < (count := [*numbered, False].index(False)) < len(numbered) and not any(numbered[count:]):
                notes.append(f"From position {count}, {side.name} has no token ids, and is not compared.")
                blanks = (Listed({}, 0.0),) * (len(numbered) - count)
                scores = replace(scores, positions=scores.positions[:count] + blanks)
        prompts.append(scores)
    return replace(side, prompts=tuple(prompts))


def _is_id(token: str | None) -> bool:
    return token is not None and token.isascii() and token.isdigit() and len(token) < 12


def first_row(scores: Scores, span: range) -> int:
    """Which of its rows is at the start of `span`."""
    if isinstance(scores, Chunk) or scores.length == len(span):
        return 0
    return span.start


def _prompts(a: Side, b: Side, notes: list[str]) -> list[tuple[Scores, Scores]]:
    if a.is_run and b.is_run:
        by_ids = {_ids(scores): scores for scores in b.prompts}
        pairs = [(scores, by_ids[_ids(scores)]) for scores in a.prompts if _ids(scores) in by_ids]
        if not pairs:
            raise BadInput(f"{a.name} and {b.name} have no prompt in common")
        if len(pairs) < max(len(a.prompts), len(b.prompts)):
            notes.append(f"Only the {len(pairs)} prompts that both runs scored are compared.")
        return pairs
    if len(a.prompts) != len(b.prompts):
        raise BadInput(f"{a.name} has {_prompt_list(a)}, but {b.name} has {_prompt_list(b)}")
    mine, theirs = ({_name(scores): scores for scores in side.prompts} for side in (a, b))
    if len(mine) == 1:
        return [(a.prompts[0], b.prompts[0])]
    if mine.keys() != theirs.keys():
        raise BadInput(f"{a.name} has {_prompt_list(a)}, but {b.name} has {_prompt_list(b)}. Name them alike")
    return [(scores, theirs[name]) for name, scores in mine.items()]


def _name(scores: Scores) -> str:
    # numpy's name for an array that was given none.
    return scores.label.removeprefix("arr_")


def _ids(scores: Scores) -> tuple[int, ...] | None:
    return scores.ids


def _prompt_list(side: Side) -> str:
    count = len(side.prompts)
    labels = ", ".join(shown(scores.label) for scores in side.prompts[:8])
    return "1 prompt" if count == 1 else f"{count} prompts ({labels}{', ...' if count > 8 else ''})"


def _span(a: Side, b: Side, x: Scores, y: Scores, notes: list[str]) -> range:
    def differ(what: str, mine: object, theirs: object, fix: str) -> BadInput:
        return BadInput(f"prompt {x.label}: {what} {mine} in {a.name}, but {theirs} in {b.name}. {fix}")

    if not isinstance(x, ListedScores) and not isinstance(y, ListedScores):
        _check_same_tokens(x, y, differ)
    if (
        isinstance(x, ListedScores)
        and isinstance(y, ListedScores)
        and (at := _parting(x, y, differ)) is not None
    ):
        mine, theirs = shown(str(x.positions[at].chosen)), shown(str(y.positions[at].chosen))
        notes.append(
            f"Prompt {x.label} goes on with {mine} in {a.name} and {theirs} in {b.name} at "
            f"position {at}. Later positions have different contexts, and are not compared."
        )
        return range(at + 1)
    for side, listing, matrix in ((a, x, y), (b, y, x)):
        if (
            isinstance(listing, ListedScores)
            and isinstance(matrix, Matrix)
            and (span := _within(side, listing, matrix, notes))
        ):
            return span
    for chunk, other in ((x, y), (y, x)):
        if isinstance(chunk, Chunk) and other.length in (chunk.length, len(chunk.ids)):
            return range(chunk.start, chunk.start + chunk.length)
    # The truncated path scores a part of each prompt.
    if x.length != y.length and not (a.is_run and b.is_run):
        raise differ("there are", f"{x.length} positions", y.length, "Score the same tokens on both sides")
    return range(min(x.length, y.length))


def _check_same_tokens(x: Matrix | Chunk, y: Matrix | Chunk, differ: _Differ) -> None:
    if x.vocabulary != y.vocabulary:
        turned = (x.length, x.vocabulary) == (y.vocabulary, y.length)
        fix = "Transpose one of them" if turned else "If one engine pads it, cut the padding off"
        raise differ("the vocabulary has", f"{x.vocabulary} tokens", y.vocabulary, fix)
    if x.ids and y.ids and x.ids != y.ids:
        # llama-perplexity may score a BOS in place of the first token that it records.
        skip = int(isinstance(x, Chunk) != isinstance(y, Chunk))
        if (at := _fork(x.ids[skip:], y.ids[skip:])) is not None:
            at += skip
            raise differ(f"token {at} is", x.ids[at], y.ids[at], "Score the same ids on both sides")
        if len(x.ids) != len(y.ids):
            raise differ("there are", f"{len(x.ids)} tokens", len(y.ids), "Score the same ids on both sides")


def _parting(x: ListedScores, y: ListedScores, differ: _Differ) -> int | None:
    """The position at which the two generated different tokens. Raises if their prompts differ."""
    fix = "Score the same prompt on both sides"
    if None not in (x.first, y.first) and x.first != y.first:
        raise differ("token 0 is", shown(str(x.first)), shown(str(y.first)), fix)
    mine, theirs = ([position.chosen for position in each.positions] for each in (x, y))
    at = _fork(mine, theirs)
    if at is not None and not (x.positions[at].logprobs and y.positions[at].logprobs):
        raise differ(f"token {at + x.echoed} is", shown(str(mine[at])), shown(str(theirs[at])), fix)
    return at


def _within(side: Side, listing: ListedScores, matrix: Matrix, notes: list[str]) -> range | None:
    """Which of the matrix's rows a server's reply has, where the reply shows that."""
    named = [listing.first, *(position.chosen for position in listing.positions)]
    tokens = [int(str(token)) if _is_id(token) else None for token in named]
    ids = matrix.ids or ()
    if matrix.at:
        return None
    if not listing.echoed:
        # What was generated, beside a run that scored the prompt and that text together.
        start = len(ids) - listing.length - 1
        return range(start, len(ids) - 1) if start >= 0 and list(ids[start + 1 :]) == tokens[1:] else None
    if (at := _fork(tokens, ids)) is not None:
        raise BadInput(
            f"prompt {matrix.label}: token {at} is {tokens[at]} in {side.name}, but {ids[at]} in the other. "
            "Score the same ids on both sides"
        )
    if listing.length > matrix.length:
        notes.append(
            f"Only the first {matrix.length} of the {listing.length} positions of {side.name} are compared."
        )
    # The last row predicts a token after the prompt, so a reply that generated none lacks it.
    return range(min(listing.length, matrix.length)) if listing.length >= matrix.length - 1 else None


def _fork(mine: Sequence[object], theirs: Sequence[object]) -> int | None:
    pairs = enumerate(zip(mine, theirs, strict=False))
    return next((at for at, (x, y) in pairs if x != y and None not in (x, y)), None)


def _check_spelling(a: Side, b: Side) -> None:
    """Tokens that are merely written in two ways must not pass for a regression."""
    mine, theirs = _tokens(a), _tokens(b)
    for side, tokens, other, others in ((a, mine, b, theirs), (b, theirs, a, mine)):
        texts = {token for token in tokens if not _is_id(token)}
        whole = other.prompts[0]
        if isinstance(whole, Matrix | Chunk):
            if texts:
                raise BadInput(
                    f"{side.name} names tokens by their text, such as {shown(min(texts))}, and {other.name} "
                    "by their ids. Key the top-k data by token id"
                )
            if tokens and (largest := max(map(int, tokens))) >= min(map(_vocabulary, other.prompts)):
                raise BadInput(f"{side.name} has token {largest}, beyond the vocabulary of {other.name}")
        elif (
            len(others) >= _ENOUGH_TOKENS
            and all(map(str.isdigit, others))
            and 2 * len(texts) > len(tokens) > 0
        ):
            raise BadInput(f"{side.name} names tokens by their text, and {other.name} by their ids")
        elif others:
            _check_space_marks(side, tokens, other, others)
    if min(len(mine), len(theirs)) >= _ENOUGH_TOKENS and not mine & theirs:
        raise BadInput(
            f"{a.name} and {b.name} have no token in common. Are the model and the prompt the same?"
        )


def _check_space_marks(side: Side, tokens: set[str], other: Side, others: set[str]) -> None:
    """Raises if only `side` marks a token's leading space, and most such tokens are otherwise the same."""
    for mark in "Ġ▁ ":
        marked = [token for token in tokens if token.startswith(mark)]
        twins = [t for t in marked if others & {t.replace(mark, " "), t[1:]}]
        if 2 * len(twins) > len(marked) > 2 and not any(token.startswith(mark) for token in others):
            raise BadInput(
                f"{side.name} and {other.name} spell tokens differently: only the first starts "
                f"them with {mark!r}, as in {shown(min(twins))}. Decode both in the same way"
            )


def _vocabulary(scores: Scores) -> int:
    return 0 if isinstance(scores, ListedScores) else scores.vocabulary


def _tokens(side: Side) -> set[str]:
    listings = (scores for scores in side.prompts if isinstance(scores, ListedScores))
    return {token for listing in listings for position in listing.positions for token in position.logprobs}
