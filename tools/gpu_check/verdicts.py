"""The lines that a part prints, and what its exit status means."""

from collections.abc import Iterable

import numpy as np

PASSED, FAILED, NO_DEVICE, SKIPPED = 0, 1, 3, 4


class Verdicts:
    def __init__(self) -> None:
        self.failures = 0

    def note(self, text: str) -> None:
        print(f"{'':7}{text}", flush=True)

    def judge(self, passed: bool, subject: str, finding: str) -> None:
        self.failures += not passed
        print(f"{'ok' if passed else 'FAILED':7}{subject}: {finding}", flush=True)

    def within(self, subject: str, errors: Iterable[float], limit: float) -> None:
        """NaN fails, and so does having measured nothing."""
        measured = list(errors)
        largest = np.max(measured) if measured else np.nan
        self.judge(bool(largest <= limit), subject, f"error {largest:.1e}, limit {limit:.1e}")
