"""Shows a command's progress, notes and warnings on standard error."""

import re
import sys

from tqdm import tqdm

# These are the control characters but for tab and line feed, and the marks that reorder text.
TERMINAL_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spells out what a terminal would obey, in a text that somebody else may have written."""
    return TERMINAL_CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def progress_bar(total: int, unit: str) -> tqdm:
    """Makes a bar that shows only on a terminal."""
    return tqdm(desc="Speaking", total=total, unit=unit, disable=None, leave=False)


def warn(message: str) -> None:
    tqdm.write(f"warning: {printable(message)}", sys.stderr)


def note(message: str) -> None:
    tqdm.write(f"note: {printable(message)}", sys.stderr)
