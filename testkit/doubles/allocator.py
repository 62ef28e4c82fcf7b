"""Imitates torch's caching allocator at its default settings, with the sizes of `AllocatorConfig.h`."""

from bisect import bisect_left, insort
from collections import defaultdict
from dataclasses import dataclass

import torch

MEBIBYTE = 1 << 20


@dataclass(eq=False, slots=True)
class Block:
    """A part of a segment, which is what the allocator takes from the driver and gives back."""

    address: int
    size: int
    cache: list  # The free blocks that it returns to.
    before: "Block | None" = None
    after: "Block | None" = None
    is_free: bool = False


class CachingAllocator:
    """A freed block serves only its own stream and pool. Only a wholly free segment can be given back."""

    def __init__(self, limit):
        self.limit, self.reserved, self.peak, self.refusals = limit, 0, 0, 0
        self.dead_pools = set()
        self._caches = defaultdict(list)
        self._next_address = 1 << 32

    def allocate(self, size, stream, pool=None):
        """A `pool` is given during a capture."""
        size = _round_up(max(size, 1), 512)
        is_small = size <= MEBIBYTE
        cache = self._caches[pool, stream, is_small]
        index = bisect_left(cache, (size,))
        block = cache.pop(index)[2] if index < len(cache) else self._new_segment(size, cache, pool)
        block.is_free = False
        if block.size - size > (0 if is_small else MEBIBYTE):
            rest = Block(block.address + size, block.size - size, cache, block, block.after, is_free=True)
            if rest.after:
                rest.after.before = rest
            block.size, block.after = size, rest
            insort(cache, (rest.size, rest.address, rest))
        return block

    def free(self, block):
        cache = block.cache
        if (before := block.before) and before.is_free:
            del cache[bisect_left(cache, (before.size, before.address))]
            block.address, block.size, block.before = before.address, before.size + block.size, before.before
            if block.before:
                block.before.after = block
        if (after := block.after) and after.is_free:
            del cache[bisect_left(cache, (after.size, after.address))]
            block.size, block.after = block.size + after.size, after.after
            if block.after:
                block.after.before = block
        block.is_free = True
        insort(cache, (block.size, block.address, block))

    def empty_cache(self):
        """A graph pool keeps all its segments for as long as one of its graphs lives."""
        for (pool, _, _), cache in self._caches.items():
            if pool is None or pool in self.dead_pools:
                self.reserved -= sum(size for size, _, block in cache if not (block.before or block.after))
                cache[:] = [entry for entry in cache if entry[2].before or entry[2].after]

    def _new_segment(self, size, cache, pool):
        if size < 10 * MEBIBYTE:
            size = (2 if size <= MEBIBYTE else 20) * MEBIBYTE
        size = _round_up(size, 2 * MEBIBYTE)
        if self.reserved + size > self.limit and pool is None:  # Nothing may be freed during a capture.
            self.empty_cache()
        if self.reserved + size > self.limit:
            self.refusals += 1
            raise torch.OutOfMemoryError(
                f"CUDA out of memory: {size // MEBIBYTE} MiB more were wanted, "
                f"with {self.reserved // MEBIBYTE} reserved of {self.limit // MEBIBYTE} allowed"
            )
        self.reserved += size
        self.peak = max(self.peak, self.reserved)
        self._next_address += size
        return Block(self._next_address - size, size, cache)


def _round_up(size, unit):
    return -(-size // unit) * unit
