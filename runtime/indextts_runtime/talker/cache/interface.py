"""Declares what the decoder asks of a KV cache, whatever its layout."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Protocol

from ...engines.interface import Buffer
from ...engines.kv_cache import KvPages, KvSlots

RowKey = Hashable  # The caller names each row, which is a sampled sequence or one beam.
Lengths = Mapping[Any, int]  # It gives rows the number of positions that they need.


class BatchCache(Protocol):
    """Divides a fixed amount of memory among rows that grow."""

    @property
    def memory(self) -> KvSlots | KvPages:
        """Gives the buffers, to which an engine is bound."""

    @property
    def rows(self) -> list[Any]:
        """Lists the rows that hold memory, in the order of the batch."""

    @property
    def layout(self) -> int:
        """Names how the memory is now divided. A bound engine suits only the layout that it was bound in."""

    def longest(self, count: int) -> int:
        """Returns the most positions that any row can have in a batch of `count`."""

    def fits(self, lengths: Lengths) -> bool:
        """Says whether these rows would fit, once all others were freed."""

    def reserve(self, lengths: Lengths) -> None:
        """Makes room for rows that fit, among which are all that it has. New ones come last, in order."""

    def free(self, rows: Sequence[RowKey]) -> None:
        """Frees those of the rows that it has. The others may change their order."""

    def select(self, rows: Sequence[RowKey], count: int) -> int:
        """Readies neighbouring rows, and idle ones up to `count`, for a run. Returns where to bind it."""

    def reorder(self, rows: Sequence[RowKey], parents: Sequence[int], length: int, agreed: int) -> None:
        """Has each row go on from `rows[parent]`. All have `length` positions, the first `agreed` alike."""

    def offload(self, row: RowKey, length: int) -> list[Buffer]:
        """Returns a copy of a row's first positions, in the host's memory."""

    def restore(self, row: RowKey, saved: list[Buffer]) -> None:
        """Writes such a copy into a row that has room for it."""
