"""Reads text as people save it, and refuses to guess where a wrong guess would be spoken aloud."""

import codecs
import re
from pathlib import Path

from .errors import CommandError, Exit

BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
    "\ufeff".encode("gb18030"): "gb18030",
}
COMMON_SHARE = 0.8  # A text is taken as Chinese if this share of its non-ASCII characters is common.


def read_text(path: Path, encoding: str | None = None) -> str:
    try:
        return decode(path.read_bytes(), str(path), encoding)
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}", Exit.MISSING) from error


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Decodes by the byte-order mark, or else by `encoding`, and makes each line end in a line feed."""
    encoding = next((marked for mark, marked in BYTE_ORDER_MARKS.items() if data.startswith(mark)), encoding)
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError:
        raise CommandError(f"there is no text encoding called {encoding!r}") from None
    except UnicodeDecodeError as error:
        text = "" if encoding else _as_chinese(data)
        if not text:
            before = data[: error.start].decode(encoding or "utf-8", "replace")
            cause = f"byte 0x{data[error.start]:02x} is not {encoding or 'UTF-8'}"
            raise _unreadable(name, before, cause, "cp1252, shift_jis, big5 or gb18030") from None
    if "\0" in text:
        raise _unreadable(name, text.partition("\0")[0], "it has zero bytes, as UTF-16 does", "utf-16-le")
    return _plain_lines(text).replace("\ufeff", "")  # Files that were joined have a mark at each seam.


def _as_chinese(data: bytes) -> str:
    """Decodes GB18030, or returns nothing. Other encodings decode as it too, but into rare characters."""
    try:
        text = data.decode("gb18030")
    except UnicodeDecodeError:
        return ""
    wide = [character for character in text if not character.isascii()]
    common = [character for character in wide if character.encode("gb2312", "ignore") or character in "—·"]
    return text if len(common) >= COMMON_SHARE * len(wide) else ""


def _plain_lines(text: str) -> str:
    return re.sub(r"\r+\n|\r", "\n", text)


def _unreadable(name: str, before: str, cause: str, examples: str) -> CommandError:
    line = _plain_lines(before).count("\n") + 1
    return CommandError(
        f"{name}, line {line}: {cause}. Save it as UTF-8, or give its --text-encoding, such as {examples}"
    )
