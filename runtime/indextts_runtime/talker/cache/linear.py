"""Gives each row one slot, for an engine that takes no table of pages.

The rows of a batch divide the memory equally, so many short sequences fit, or few long ones. They always fill
the first slots, so a step binds one view and copies nothing.
"""

from collections.abc import Sequence
from typing import Any

from ...engines.interface import Buffer, Device
from ...engines.kv_cache import KvSlots
from ...manifest.specs import GraphSpec
from ...repository.cache_plan import CachePlan
from .interface import Lengths, RowKey


class LinearCache:
    """Implements `BatchCache`. Idle rows write to the free slots that follow the others."""

    def __init__(self, device: Device, graph: GraphSpec, plan: CachePlan) -> None:
        self.memory = KvSlots(device, graph, plan.positions, plan.slot_size(1))
        self.rows: list[Any] = []  # A row's index here is its slot.
        self._plan = plan
        self._lengths: dict[RowKey, int] = {}

    @property
    def layout(self) -> int:
        return self.memory.size

    def longest(self, count: int) -> int:
        return self._plan.slot_size(count)

    def fits(self, lengths: Lengths) -> bool:
        return max(lengths.values()) <= self.longest(len(lengths))

    def reserve(self, lengths: Lengths) -> None:
        self._divide_among(len(lengths))
        self.rows += [row for row in lengths if row not in self._lengths]
        self._lengths = dict(lengths)

    def free(self, rows: Sequence[RowKey]) -> None:
        # The last row moves into each freed slot. Later slots go first, so that none is moved only to leave.
        for row in [row for row in reversed(self.rows) if row in rows]:
            slot, last = self.rows.index(row), self.rows.pop()
            if last != row:
                self.memory.move(len(self.rows), slot, self._lengths[last])
                self.rows[slot] = last
            del self._lengths[row]

    def select(self, rows: Sequence[RowKey], count: int) -> int:
        if rows:
            return self.rows.index(rows[0])
        self._divide_among(count)  # Only the capture of CUDA graphs runs an empty batch.
        return 0

    def reorder(self, rows: Sequence[RowKey], parents: Sequence[int], length: int, agreed: int) -> None:
        """A parent's first child takes over its slot. The others copy it into those of rows with no child."""
        slots = [self.rows.index(row) for row in rows]
        unused = [slot for index, slot in enumerate(slots) if index not in parents]
        for index, (row, parent) in enumerate(zip(rows, parents, strict=True)):
            slot = slots[parent]
            if parent in parents[:index]:
                slot = unused.pop(0)
                self.memory.move(slots[parent], slot, length, agreed)
            self.rows[slot] = row

    def offload(self, row: RowKey, length: int) -> list[Buffer]:
        return self.memory.offload(self.rows.index(row), length)

    def restore(self, row: RowKey, saved: list[Buffer]) -> None:
        self.memory.restore(self.rows.index(row), saved)

    def _divide_among(self, count: int) -> None:
        if (size := self.longest(count)) != self.memory.size:
            self.memory.resize(size, len(self.rows), min(size, max(self._lengths.values(), default=0)))
