"""Reading a text file in the encodings that editors and spreadsheets save."""

import codecs
from pathlib import Path

from farm.errors import BadInput
from farm.text import did_you_mean

FENCE = "this is a Markdown code fence. Remove the lines that start with ```."

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path, limit: int) -> str:
    """The file's text without a byte order mark, with its line endings as they are."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except FileNotFoundError:
        raise BadInput(f"{path}: no such file.{similar_file(path) or ' Check the path.'}") from None
    except IsADirectoryError:
        raise BadInput(f"{path} is a folder. Name a file in it.") from None
    except OSError as error:
        raise BadInput(f"{path}: cannot be read ({error.strerror}). Check the path and its owner.") from None
    if len(data) > limit:
        raise BadInput(f"{path}: larger than the limit of {limit // 2**20} MiB. Split it into several jobs.")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise BadInput(f"{path}: this is a workbook or an archive, not text. Save it as UTF-8 text or CSV.")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # A guess at another encoding could change a prompt without anyone noticing.
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadInput(f"{path}:{line}: not valid {encoding.upper()}. Save the file as UTF-8.") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise BadInput(
            f"{path}:{line}: holds a zero byte, as UTF-16 without a byte order mark does. Save the file as "
            'UTF-8. A prompt that needs the character can have "\\u0000" in a .jsonl file.'
        )
    return text.lstrip("\ufeff")


def similar_file(path: Path) -> str:
    try:
        return did_you_mean(path.name, [sibling.name for sibling in path.parent.iterdir()])
    except OSError:
        return ""
