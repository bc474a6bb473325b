"""Tables as they look in terminals of several widths."""

import sys

import pytest

from farm.cli.output import print_table

HEADERS = ["target", "hardware", "prefill", "decode", "chunked", "batched", "mean KL", "max diff"]
ROW = ["float32-plain", "AMD EPYC 9654 (DEFAULT)", *(f"identical #{n}" for n in range(4)), 1.25e-11, 0.5]


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(width, rows, **options):
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("COLUMNS", str(width))
        monkeypatch.setenv("TTY_COMPATIBLE", "0")
        print_table(HEADERS, rows, **options)
        lines = capsys.readouterr().out.splitlines()
        assert max(map(len, lines)) <= width
        return lines

    return show


@pytest.mark.parametrize("width", range(30, 130, 10))
def test_no_word_is_broken_or_lost(shown, width):
    words = " ".join(shown(width, [ROW])).split()
    assert sorted(words) == sorted(" ".join(map(str, HEADERS + ROW)).split())


def test_optional_columns_give_way_before_the_grid_does(shown):
    assert shown(80, [ROW], optional=2)[0].split() == HEADERS[:6]
    assert "1.25e-11" in "".join(shown(100, [ROW], optional=2))


def test_a_long_unbroken_value_is_folded(shown):
    assert "".join(shown(40, [["z" * 200, *ROW[1:]]])).count("z") == 200
