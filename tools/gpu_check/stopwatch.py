import statistics
import timeit
from collections.abc import Callable


def median_seconds(action: Callable[[], object], runs: int) -> float:
    """The action must end by copying its result to the host, so that the GPU's work is all inside it."""
    action()
    return statistics.median(timeit.repeat(action, repeat=runs, number=1))
