"""Keeps the books of a paged KV cache: which pages each row has, and how many rows share each. No tensors."""

import math
from collections import Counter
from collections.abc import Sequence

from .interface import Lengths, RowKey


class BlockManager:
    """Hands out pages. Rows share only full ones, which nothing writes to again."""

    def __init__(self, pages: Sequence[int], page_size: int) -> None:
        self._page_count, self._page_size = len(pages), page_size
        self._free = list(reversed(pages))  # The last to be freed is used first, as a CPU has it mapped.
        self._users: Counter[int] = Counter()
        self.tables: dict[RowKey, list[int]] = {}

    def pages_for(self, length: int) -> int:
        return math.ceil(length / self._page_size)

    def fits(self, lengths: Lengths) -> bool:
        """Says whether these rows would fit at these lengths, once all others were freed."""
        held = set[int]().union(*(self.tables.get(row, ()) for row in lengths))
        return (
            len(held) + sum(self._missing(row, length) for row, length in lengths.items()) <= self._page_count
        )

    def grow(self, row: RowKey, length: int) -> None:
        table = self.tables.setdefault(row, [])
        for _ in range(self._missing(row, length)):
            table.append(self._free.pop())
            self._users[table[-1]] += 1

    def free(self, row: RowKey) -> None:
        self._release(self.tables.pop(row, []))

    def reorder(self, rows: Sequence[RowKey], parents: Sequence[int], length: int) -> dict[int, int]:
        """Has each row share the full pages of `rows[parent]`, and keep its own later ones.

        Returns the source of each page that must now be a copy, because the parent has only begun it.
        """
        full, begun = divmod(length, self._page_size)
        before = [self.tables[row] for row in rows]
        copies = {}
        for row, own, parent in zip(rows, before, parents, strict=True):
            inherited = before[parent]
            self.tables[row] = inherited[:full] + own[full:]
            self._users.update(inherited[:full])
            if begun and inherited is not own:
                copies[own[full]] = inherited[full]
        for own in before:
            self._release(own[:full])
        return copies

    def _missing(self, row: RowKey, length: int) -> int:
        return max(0, self.pages_for(length) - len(self.tables.get(row, ())))

    def _release(self, pages: list[int]) -> None:
        self._users.subtract(pages)
        self._free += [page for page in reversed(pages) if not self._users[page]]
