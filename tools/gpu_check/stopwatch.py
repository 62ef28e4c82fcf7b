"""Times an action for the report."""

import statistics
import timeit
from collections.abc import Callable


def median_seconds(action: Callable[[], object], runs: int) -> float:
    """Times `action` after one warm-up run.

    The action must end by copying its result to the host, so that all of the GPU's work is inside it.
    """
    action()
    return statistics.median(timeit.repeat(action, repeat=runs, number=1))
