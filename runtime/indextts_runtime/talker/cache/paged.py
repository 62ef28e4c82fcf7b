"""Gives each row pages as it grows. Beams share the pages of their common prefix."""

from collections.abc import Sequence
from typing import Any

from ...engines.interface import Buffer, Device
from ...engines.kv_cache import SPARE_PAGE, KvPages
from ...manifest.specs import GraphSpec
from ...repository.cache_plan import CachePlan
from .blocks import BlockManager
from .interface import Lengths, RowKey


class PagedCache:
    """Implements `BatchCache`. A run finds its rows' pages in the first rows of the device's table."""

    layout = 0  # Pages are never laid out again.

    def __init__(self, device: Device, graph: GraphSpec, plan: CachePlan) -> None:
        pages = plan.positions // graph.page_size
        self.memory = KvPages(device, graph, plan.slots, pages)
        self._blocks = BlockManager(range(SPARE_PAGE + 1, pages + 1), graph.page_size)
        self._capacity = plan.capacity

    @property
    def rows(self) -> list[Any]:
        return list(self._blocks.tables)

    def longest(self, count: int) -> int:
        return self._capacity

    def fits(self, lengths: Lengths) -> bool:
        return self._blocks.fits(lengths)

    def reserve(self, lengths: Lengths) -> None:
        for row, length in lengths.items():
            self._blocks.grow(row, length)

    def free(self, rows: Sequence[RowKey]) -> None:
        for row in rows:
            self._blocks.free(row)

    def select(self, rows: Sequence[RowKey], count: int) -> int:
        self.memory.set_table([self._blocks.tables[row] for row in rows] + [[]] * (count - len(rows)))
        return 0

    def reorder(self, rows: Sequence[RowKey], parents: Sequence[int], length: int, agreed: int) -> None:
        if copies := self._blocks.reorder(rows, parents, length):
            self.memory.copy(list(copies.values()), list(copies))

    def note_reorder(self, rows: Sequence[RowKey], parents: Sequence[int], length: int) -> None:
        """Brings the books up to date with a `reorder` that the device has carried out by itself."""
        self._blocks.reorder(rows, parents, length)

    def offload(self, row: RowKey, length: int) -> list[Buffer]:
        return self.memory.offload(self._blocks.tables[row][: self._blocks.pages_for(length)])

    def restore(self, row: RowKey, saved: list[Buffer]) -> None:
        self.memory.restore(self._blocks.tables[row], saved)
