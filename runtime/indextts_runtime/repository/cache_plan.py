"""Describes the decoder's KV cache, and the shapes of the steps that it allows."""

from dataclasses import dataclass

from ..engines.interface import bucket, buckets_up_to
from ..engines.kv_cache import SLOT_STEP

# A CUDA graph is captured for each pair of a batch size and a span, which is the number of positions read.
BATCH_BUCKETS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48]
SPAN_BUCKETS = [256, 512, 1024, 1536]
# The cache has at least so many positions for each slot. A sentence of 5 s takes about 160.
USUAL_POSITIONS = 256


@dataclass(frozen=True)
class CachePlan:
    """Holds the size of the KV cache, which always has room for one sequence of the greatest length."""

    slots: int = 0  # So many sequences may have begun at once. A beam counts as one.
    positions: int = 0  # They share so many positions.
    capacity: int = 0  # The longest sequence has so many.

    @property
    def batch_sizes(self) -> list[int]:
        return buckets_up_to(self.slots, BATCH_BUCKETS)

    def slot_size(self, count: int) -> int:
        """Returns the positions that each of `count` rows gets, in a cache that has no pages."""
        return min(self.capacity, self.positions // bucket(count, self.batch_sizes) // SLOT_STEP * SLOT_STEP)
