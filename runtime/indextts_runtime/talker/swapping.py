"""Decides which searches hold memory of the KV cache, and swaps the others out to the host.

Keys and values come back bit for bit, so waiting changes no code.
"""

from collections.abc import Iterator, Mapping, Sequence

from ..engines.interface import Buffer
from .cache.interface import BatchCache
from .search import Row, Search

# A search gets memory only if all can then grow by so many positions, or it would soon be swapped out again.
HEADROOM = 32


class Swapping:
    """Moves searches into and out of a cache. A `prompts` argument has the length of each that is unread."""

    def __init__(self, cache: BatchCache) -> None:
        self._cache = cache
        self._swapped: dict[Row, list[Buffer]] = {}

    def has_room(self, search: Search, prompt_length: int) -> bool:
        """Says whether a new search could join, with none swapped out for it and none passed over."""
        running = list(dict.fromkeys(row.search for row in self._cache.rows))
        return not self._swapped and self._fits([*running, search], {search: prompt_length}, HEADROOM)

    def choose(self, searches: Sequence[Search], prompts: Mapping[Search, int], steps: int) -> list[Search]:
        """Returns those that can take `steps` together, where earlier ones go first. It may return none."""
        running = {row.search for row in self._cache.rows}
        if self._fits(searches, prompts, steps if running.issuperset(searches) else HEADROOM):
            return list(searches)
        chosen: list[Search] = []
        for search in searches:
            if self._fits(
                [*chosen, search], prompts, HEADROOM if chosen and search not in running else steps
            ):
                chosen.append(search)
            elif not chosen:
                break
        return chosen

    def hold(self, rows: Sequence[Row], prompts: Mapping[Search, int], steps: int) -> None:
        """Swaps all other rows out, and these in, with room for `steps`. New rows keep their order."""
        wanted = {row: _length(row.search, prompts, steps) for row in rows}
        leaving = [row for row in self._cache.rows if row not in wanted]
        self._swapped |= {row: self._cache.offload(row, row.search.length) for row in leaving}
        self._cache.free(leaving)
        self._cache.reserve(wanted)
        for row in rows:
            if row in self._swapped:
                self._cache.restore(row, self._swapped.pop(row))

    def in_turns(self, search: Search, prompts: Mapping[Search, int]) -> Iterator[Row]:
        """Gives the cache to one beam after another, for one step of a search that is too long for it."""
        for row in search.rows[: 1 if search in prompts else None]:
            self.hold([row], prompts, 1)
            yield row
            self._swapped[row] = self._cache.offload(row, _length(search, prompts, search not in prompts))
            self._cache.free([row])

    def reorder(self, search: Search, parents: list[int], agreed: int) -> None:
        """Has each beam go on from its parent's cache, wherever that is."""
        rows = search.rows
        if rows[0] in self._swapped:
            self._swapped |= {
                row: self._swapped[rows[parent]] for row, parent in zip(rows, parents, strict=True)
            }
        else:
            self._cache.reorder(rows, parents, search.length, agreed)

    def free(self, searches: Sequence[Search]) -> None:
        rows = [row for search in searches for row in search.rows]
        self._cache.free(rows)
        for row in rows:
            self._swapped.pop(row, None)

    def _fits(self, searches: Sequence[Search], prompts: Mapping[Search, int], steps: int) -> bool:
        return self._cache.fits(
            {row: _length(each, prompts, steps) for each in searches for row in each.rows}
        )


def _length(search: Search, prompts: Mapping[Search, int], steps: int) -> int:
    return prompts.get(search, search.length) + min(steps, search.codes_left)
