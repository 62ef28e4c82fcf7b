"""Shows a command's progress, notes and warnings on standard error."""

import sys

from tqdm import tqdm


def progress_bar(total: int, unit: str) -> tqdm:
    """Makes a bar that shows only on a terminal."""
    return tqdm(desc="Speaking", total=total, unit=unit, disable=None, leave=False)


def warn(message: str) -> None:
    tqdm.write(f"warning: {message}", sys.stderr)


def note(message: str) -> None:
    tqdm.write(f"note: {message}", sys.stderr)
