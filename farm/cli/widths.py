"""Shares a terminal's width among a table's columns, so that lines break between words."""

from collections.abc import Sequence

from rich.cells import cell_len

GAP = 2
#: A longer word, such as a hash or a path, may be broken.
_LONGEST_KEPT_WORD = 24


def share_width(columns: Sequence[Sequence[str]], width: int) -> list[int] | None:
    """Each column's width, or None if their words cannot stand side by side."""
    whole = [max(1, *map(cell_len, column)) for column in columns]
    widths = [min(_longest_word(column), _LONGEST_KEPT_WORD) for column in columns]
    spare = width - GAP * (len(columns) - 1) - sum(widths)
    if spare < 0:
        return None
    by_need = sorted(range(len(columns)), key=lambda index: whole[index] - widths[index])
    for served, index in enumerate(by_need):
        extra = min(whole[index] - widths[index], spare // (len(columns) - served))
        widths[index] += extra
        spare -= extra
    return widths


def _longest_word(column: Sequence[str]) -> int:
    return max((cell_len(word) for text in column for word in text.split()), default=1)
