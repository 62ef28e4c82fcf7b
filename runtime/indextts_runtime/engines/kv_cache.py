"""Holds a decoder's KV cache on the device, in slots or in pages. Its memory is allocated once."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ..manifest.specs import PAGE_TABLE, GraphSpec, updated
from .interface import Buffer, CapturableEngine, Device, Engine

# With a multiple of this many positions, every slot starts on the 256-byte boundary that TensorRT requires.
SLOT_STEP = 64
PREFILL_SPAN = 2  # For a prompt, a graph that only reads its cache needs no more than this least span.
SPARE_PAGE = 0  # Idle rows and padding write here. No sequence owns it.


class KvBuffers:
    """Holds room for `positions` in each layer's keys and values.

    Buffers of one type are stacked, so that a copy within all of them is one kernel.
    """

    def __init__(self, device: Device, graph: GraphSpec, positions: int, width: int) -> None:
        self._device = device
        # Only a device whose buffers are torch's ties work to a thread's stream, and so has this method.
        self._make_current = getattr(device, "make_current", lambda: None)
        names_by_type = defaultdict(list)
        for name in graph.cache_names:
            names_by_type[graph.state_precision(name)].append(name)
        self._names = list(names_by_type.values())
        self._stacks = [
            device.zeros((len(x), positions * width), dtype) for dtype, x in names_by_type.items()
        ]

    def _shaped(self, *shape: int) -> list[Buffer]:
        """Returns each stack with its buffers in this shape. What does not fill the shape is left out."""
        self._make_current()  # Releasing a sequence moves a slot before the thread has run any engine.
        return [stack[:, : math.prod(shape)].reshape(len(stack), *shape) for stack in self._stacks]

    def _by_name(self, stacks: list[Buffer]) -> dict[str, Buffer]:
        pairs = zip(self._names, stacks, strict=True)
        return {name: stack[index] for names, stack in pairs for index, name in enumerate(names)}

    def _offload(self, stacks: list[Buffer], part: Any) -> list[Buffer]:
        """Copies a part of each buffer to the host. One at a time takes little of the device's memory."""
        copy = self._device.concatenate
        return [self._device.offload(copy([buffer[part]], 0)) for buffer in self._by_name(stacks).values()]

    def _restore(self, stacks: list[Buffer], part: Any, saved: list[Buffer]) -> None:
        for buffer, contents in zip(self._by_name(stacks).values(), saved, strict=True):
            buffer[part] = self._device.concatenate([contents], 0)


class KvSlots(KvBuffers):
    """Lays each buffer out as [slots, heads, positions of a slot, head size]."""

    def __init__(self, device: Device, graph: GraphSpec, positions: int, size: int) -> None:
        _, heads, _, head_size = next(iter(graph.state.values()))
        self._heads, self._head_size = int(heads), int(head_size)
        super().__init__(device, graph, positions, self._heads * self._head_size)
        self._gives_new_state, self._positions = graph.gives_new_state, positions
        self.size = size  # A slot holds so many positions.

    def view(self, first: int, count: int) -> dict[str, Buffer]:
        """Returns `count` slots, from slot `first` on, without copying them."""
        return self._by_name([stack[:, first : first + count] for stack in self._slots()])

    def bind(self, engine: Engine, first: int, count: int) -> Engine:
        """Returns an engine whose runs append to those slots, as long as they have their present size."""
        bound = engine.with_state(self.view(first, count))
        if not self._gives_new_state:
            return bound
        stacks = [stack[:, first : first + count] for stack in self._slots()]
        return AppendingEngine(
            bound, self._device, list(zip(self._names, stacks, strict=True)), bound.replays
        )

    def move(self, source: int, target: int, length: int, first: int = 0) -> None:
        """Copies the positions from `first` up to `length` from slot `source` to slot `target`."""
        for stack in self._slots():
            stack[:, target, :, first:length] = stack[:, source, :, first:length]

    def resize(self, size: int, kept_slots: int, length: int) -> None:
        """Divides the memory into slots of another size. The first slots keep `length` positions."""
        before, kept = self._by_name(self._slots()), np.s_[:kept_slots, :, :length]
        self.size = size
        if kept_slots:
            for name, buffer in self._by_name(self._slots()).items():
                buffer[kept] = self._device.concatenate([before[name][kept]], 0)  # The two overlap.

    def offload(self, slot: int, length: int) -> list[Buffer]:
        return self._offload(self._slots(), np.s_[slot, :, :length])

    def restore(self, slot: int, saved: list[Buffer]) -> None:
        self._restore(self._slots(), np.s_[slot, :, : saved[0].shape[1]], saved)

    def _slots(self) -> list[Buffer]:
        return self._shaped(self._positions // self.size, self._heads, self.size, self._head_size)


class KvPages(KvBuffers):
    """Lays each buffer out as [pages, positions of a page, heads, head size], beside a table of pages."""

    def __init__(self, device: Device, graph: GraphSpec, rows: int, pages: int) -> None:
        """Has `pages` besides the spare one. The table has a row for each sequence of a batch."""
        self.page_size = graph.page_size
        heads, head_size = map(int, graph.state[graph.cache_names[0]][2:])
        super().__init__(device, graph, (pages + 1) * self.page_size, heads * head_size)
        self._pages = self._shaped(pages + 1, self.page_size, heads, head_size)
        self.table = device.zeros((rows, int(graph.state[PAGE_TABLE][1])), "int32")

    def view(self, first: int, count: int) -> dict[str, Buffer]:
        """Returns the state for `count` rows of the table, from row `first` on."""
        return self._by_name(self._pages) | {PAGE_TABLE: self.table[first : first + count]}

    def bind(self, engine: Engine, first: int, count: int) -> Engine:
        return engine.with_state(self.view(first, count))

    def set_table(self, page_lists: Sequence[Sequence[int]]) -> None:
        """Fills the table's first rows."""
        rows = np.full((len(page_lists), self.table.shape[1]), SPARE_PAGE, np.int32)
        for row, pages in zip(rows, page_lists, strict=True):
            row[: len(pages)] = pages
        self.table[: len(rows)] = self._device.concatenate([rows], 0)

    def copy(self, sources: Buffer | list[int], targets: Buffer | list[int]) -> None:
        """Copies pages. It reads all before it writes any."""
        self._make_current()
        for stack in self._pages:
            stack[:, targets] = stack[:, sources]

    def offload(self, pages: list[int]) -> list[Buffer]:
        return self._offload(self._pages, self._device.concatenate([np.array(pages)], 0))

    def restore(self, pages: list[int], saved: list[Buffer]) -> None:
        self._restore(self._pages, self._device.concatenate([np.array(pages[: len(saved[0])])], 0), saved)


def open_cache(device: Device, graph: GraphSpec, rows: int, length: int) -> KvSlots | KvPages:
    """Returns a cache of zeros in which each of `rows` sequences has its own room for `length` positions."""
    if not graph.is_paged:
        _, _, capacity, _ = next(iter(graph.state.values()))
        size = capacity if isinstance(capacity, int) else length + -length % SLOT_STEP
        return KvSlots(device, graph, rows * size, size)
    each = math.ceil(length / graph.page_size)
    cache = KvPages(device, graph, rows, rows * each)
    # A row's pages lie apart and in falling order, so that a kernel which ignores the table is found out.
    cache.set_table([range(rows * each - row, 0, -rows) for row in range(rows)])
    return cache


@dataclass
class AppendingEngine:
    """Wraps a graph that only reads its KV cache, and appends the keys and values that it gives.

    TensorRT updates a tensor in place only if its length is fixed, and slots change their size.
    """

    engine: Engine
    device: Device
    stacks: list[tuple[list[str], Buffer]]
    replays: bool

    def with_state(self, state: Mapping[str, Buffer]) -> Engine:
        raise TypeError("this engine is already bound to a cache")

    def run(
        self, inputs: Mapping[str, Buffer], replay: bool = False, release_memory: bool = False
    ) -> dict[str, Buffer]:
        if (new := inputs["rows"].shape[1]) > 1:  # The span covers only what is cached already.
            inputs = {
                **inputs,
                "span": inputs["span"][: max(PREFILL_SPAN, int(inputs["lengths"].max()) - new)],
            }
        outputs = self.engine.run(inputs, replay)
        return self._appender(inputs, self.device.concatenate([inputs["lengths"]], 0))(outputs)

    def bind(self, inputs: Mapping[str, Buffer]) -> Callable[[], dict[str, Buffer]]:
        launch = cast(CapturableEngine, self.engine).bind(inputs)
        append = self._appender(inputs, inputs["lengths"])
        return lambda: append(launch())

    def _appender(
        self, inputs: Mapping[str, Buffer], lengths: Buffer
    ) -> Callable[[dict[str, Buffer]], dict[str, Buffer]]:
        count, new, _ = inputs["rows"].shape
        rows, offsets = (
            self.device.concatenate([x], 0) for x in (np.arange(count)[:, None], np.arange(-new, 0))
        )

        def append(outputs: dict[str, Buffer]) -> dict[str, Buffer]:
            outputs, positions = dict(outputs), lengths[:, None] + offsets
            for names, stack in self.stacks:
                # A step writes all layers with one kernel. A prefill has no memory for a copy of them all.
                at_once = len(names) if new == 1 else 4
                for first in range(0, len(names), at_once):
                    given = [outputs.pop(updated(name)) for name in names[first : first + at_once]]
                    joined = self.device.concatenate([x.swapaxes(1, 2)[:, :, None] for x in given], 2)
                    stack[first : first + at_once, rows, :, positions] = joined
            return outputs

        return append
