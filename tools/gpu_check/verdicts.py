"""Prints a part's results, and defines its exit statuses."""

from collections.abc import Iterable

import numpy as np

PASSED = 0
FAILED = 1
NO_DEVICE = 3
SKIPPED = 4


class Verdicts:
    """Prints each result of a part as it comes, and counts the failures."""

    def __init__(self) -> None:
        self.failures = 0

    def note(self, text: str) -> None:
        print(f"{'':7}{text}", flush=True)

    def judge(self, passed: bool, subject: str, finding: str) -> None:
        if not passed:
            self.failures += 1
        print(f"{'ok' if passed else 'FAILED':7}{subject}: {finding}", flush=True)

    def within(self, subject: str, errors: Iterable[float], limit: float) -> None:
        """Passes if every error is within the limit. NaN fails, and so does having measured nothing."""
        measured = list(errors)
        largest = np.max(measured) if measured else np.nan
        self.judge(bool(largest <= limit), subject, f"error {largest:.1e}, limit {limit:.1e}")
