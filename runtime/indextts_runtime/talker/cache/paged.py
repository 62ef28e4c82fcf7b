"""Gives each row pages as it grows. Beams share the pages of their common prefix."""

from collections.abc import Sequence
from typing import Any

from ...engines.interface import Buffer, Device
from ...engines.kv_cache import SPARE_PAGE, KvPages
from ...manifest.specs import GraphSpec
from ...repository.cache_plan import CachePlan
from .blocks import BlockManager
from .interface import Lengths, Row


class PagedCache:
    """Implements `BatchCache`. A run finds its rows' pages in the first rows of the device's table."""

    def __init__(self, device: Device, graph: GraphSpec, plan: CachePlan) -> None:
        page_size = int(graph.state[graph.cache_names[0]][1])
        pages = plan.positions // page_size
        self.memory = KvPages(device, graph, plan.slots, pages)
        self.blocks = BlockManager(range(SPARE_PAGE + 1, pages + 1), page_size)
        self._capacity = plan.capacity

    @property
    def rows(self) -> list[Any]:
        return list(self.blocks.tables)

    def longest(self, count: int) -> int:
        return self._capacity

    def fits(self, lengths: Lengths) -> bool:
        return self.blocks.fits(lengths)

    def reserve(self, lengths: Lengths) -> None:
        for row, length in lengths.items():
            self.blocks.grow(row, length)

    def free(self, rows: Sequence[Row]) -> None:
        for row in rows:
            self.blocks.free(row)

    def select(self, rows: Sequence[Row], count: int) -> int:
        self.memory.set_table([self.blocks.tables[row] for row in rows] + [[]] * (count - len(rows)))
        return 0

    def reorder(self, rows: Sequence[Row], parents: Sequence[int], length: int, agreed: int) -> None:
        if copies := self.blocks.reorder(rows, parents, length):
            self.memory.copy(list(copies.values()), list(copies))

    def offload(self, row: Row, length: int) -> list[Buffer]:
        return self.memory.offload(self.blocks.tables[row][: self.blocks.pages_for(length)])

    def restore(self, row: Row, saved: list[Buffer]) -> None:
        self.memory.restore(self.blocks.tables[row], saved)
