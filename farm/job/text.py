"""Reading a text file in the encodings that editors and spreadsheets save."""

import codecs
from pathlib import Path

from farm.errors import BadInput
from farm.job.hints import did_you_mean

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
    encoding = _encoding(data)
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        # A guess at a legacy code page could change a prompt without anyone noticing.
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise BadInput(f"{path}:{line}: not valid {encoding.upper()}. Save the file as UTF-8.") from None


def similar_file(path: Path) -> str:
    try:
        return did_you_mean(path.name, [sibling.name for sibling in path.parent.iterdir()])
    except OSError:
        return ""


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # UTF-16 with no mark: every ASCII character, such as a line end, has a zero byte on one side.
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if len(data) % 2 == 0 and max(even, odd) * 8 > min(len(data), 4096):
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"
