"""Chooses which of the waiting requests share a batch."""

from collections.abc import Callable, Sequence

from .batcher import W

# These are the batch sizes for which CUDA graphs are captured, the largest first.
CAPTURED_BATCH_SIZES = [8, 4, 2, 1]
# At least this share of a row must be real. More padding than that costs more than sharing a batch saves.
MIN_FILL = 2 / 3


def select_batch(waiting: Sequence[W], fits: Callable[[list[W]], bool], max_size: int) -> list[W]:
    """Returns the first request, and those of the rest that fit beside it."""
    batch = [waiting[0]]
    for request in waiting[1:]:
        if len(batch) < max_size and fits([*batch, request]):
            batch.append(request)
    return batch


def cut_to_captured_size(batch: list[W]) -> list[W]:
    return batch[: next(size for size in CAPTURED_BATCH_SIZES if size <= len(batch))]
