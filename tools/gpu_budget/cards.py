"""Estimates the time that a card takes for some kernels, from their traffic, their width and their depth."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

KERNEL_SECONDS = 2.5e-6  # Any kernel takes so long within a CUDA graph, with its first read of memory.
ROUND_SECONDS = 0.5e-6  # This is a read or a sum over a block, for which the rest of a program must wait.


class Kernels(NamedTuple):
    """Describes some like kernels. Bytes, operations and instructions are those of all together."""

    launches: float
    bytes: float = 0
    operations: float = 0  # These are for the tensor cores.
    instructions: float = 0  # These are for the ordinary cores, where they matter.
    programs: float = math.inf  # Each kernel can keep so many multiprocessors busy.
    rounds: float = 0  # Each has so many rounds after its first, which a wider card does not speed up.


@dataclass(frozen=True)
class Card:
    """Holds round figures for what a card sustains."""

    name: str
    memory_bytes: int
    multiprocessors: int
    bytes_per_second: float
    operations_per_second: float
    instructions_per_second: float

    def seconds(self, cost: Iterable[Kernels]) -> float:
        total = 0.0
        for each in cost:
            occupancy = each.programs / self.multiprocessors
            total += each.launches * (KERNEL_SECONDS + each.rounds * ROUND_SECONDS)
            # A multiprocessor can draw about twice its share of the memory's rate.
            total += each.bytes / self.bytes_per_second / min(1, 2 * occupancy)
            total += self._arithmetic_seconds(each) / min(1, occupancy)
        return total

    def filled_seconds(self, cost: Iterable[Kernels]) -> float:
        """Returns the part of the time in which the card has no room for another process's kernels."""
        return sum(each.bytes / self.bytes_per_second + self._arithmetic_seconds(each) for each in cost)

    def _arithmetic_seconds(self, kernels: Kernels) -> float:
        return (
            kernels.operations / self.operations_per_second
            + kernels.instructions / self.instructions_per_second
        )


H100 = Card("H100", 80 << 30, 132, 2.5e12, 400e12, 30e12)
SMALL_CARD = Card("12 GB card", 12 << 30, 46, 0.45e12, 50e12, 13e12)  # This is about an RTX 4070.
