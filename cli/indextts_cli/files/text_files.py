"""Reads text as people save it."""

import re
from pathlib import Path

import chardet

from ..console import note
from ..errors import CommandError, Exit

UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# These are the code pages that editors and spreadsheets still save in. Rarer ones only draw wrong guesses.
CODE_PAGES = [f"cp{number}" for number in (874, 932, 949, *range(1250, 1258))]
CODE_PAGES += ["gb18030", "big5", "euc-jp", "koi8-r"]
# People give these in place of text, and each can be saved as the form that follows its name.
OTHER_FORMATS = {
    **dict.fromkeys([".xlsx", ".xls", ".xlsm"], ("an Excel workbook", "CSV")),
    ".ods": ("an OpenDocument spreadsheet", "CSV"),
    ".numbers": ("a Numbers spreadsheet", "CSV"),
    **dict.fromkeys([".docx", ".doc"], ("a Word document", "plain text")),
    ".odt": ("an OpenDocument text", "plain text"),
    ".pages": ("a Pages document", "plain text"),
    ".rtf": ("an RTF document", "plain text"),
    ".pdf": ("a PDF document", "plain text"),
    ".epub": ("an EPUB book", "text, markdown or HTML, a chapter to a file"),
    **dict.fromkeys([".mobi", ".azw3"], ("a Kindle book", "text, markdown or HTML, a chapter to a file")),
    **dict.fromkeys([".sup", ".idx"], ("a file of subtitle pictures", "SRT, with a program that reads them")),
    ".stl": ("an EBU STL file", "SRT"),
    ".scc": ("a Scenarist caption file", "SRT"),
}


def read_text(path: Path, encoding: str | None = None) -> str:
    if other := OTHER_FORMATS.get(path.suffix.lower()):
        raise CommandError(f"{path} is {other[0]}, a format that is not read; save it as {other[1]}")
    try:
        return decode(path.read_bytes(), str(path), encoding)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}", Exit.MISSING) from error


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Makes each line end in a line feed. `encoding` is that of the text if it is not in Unicode."""
    try:
        taken = chardet.detect(
            data.replace(b"\x1b", b" "),  # A terminal's colour codes would pass for binary data.
            max_bytes=len(data) + 1,
            include_encodings=UNICODE + ([encoding] if encoding else CODE_PAGES),
            no_match_encoding=encoding or "cp1252",
        )["encoding"]
    except ValueError:
        raise CommandError(f"there is no text encoding called {encoding!r}") from None
    if taken is None:
        raise CommandError(f"{name} is not a text file")
    try:
        text = data.decode(taken)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(taken, "replace").count("\n") + 1
        raise CommandError(
            f"{name}, line {line}: byte 0x{data[error.start]:02x} is not {taken}. "
            "Save it as UTF-8, or give its --text-encoding"
        ) from None
    if not taken.lower().startswith(("ascii", "utf-8")):
        note(f"{name} is read as {taken}" + ("" if encoding else "; if it is not, give its --text-encoding"))
    return re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "")  # Joined files have a mark at each seam.
