"""Holds a decoder's KV cache, which has one slot for each sequence and is allocated once."""

from collections import defaultdict

from ..manifest.specs import GraphSpec
from .interface import Buffer, Device


class KvCache:
    """Holds one buffer of [slots, heads, capacity, head size] for each state tensor of a graph."""

    def __init__(self, device: Device, graph: GraphSpec, slots: int) -> None:
        self.slots = slots
        # Only a device whose buffers are torch's ties work to a thread's stream, and so has this method.
        self._make_current = getattr(device, "make_current", lambda: None)
        names_by_kind = defaultdict(list)
        for name, shape in graph.state.items():
            names_by_kind[graph.state_precision(name), tuple(map(int, shape[1:]))].append(name)
        # Buffers of one type and shape are stacked, so that moving a slot is one kernel and not one for each.
        self._stacks = []
        self._buffers: dict[str, Buffer] = dict.fromkeys(graph.state)
        for (precision, slot_shape), names in names_by_kind.items():
            stack = device.zeros((len(names), slots, *slot_shape), precision)
            self._stacks.append(stack)
            self._buffers |= {name: stack[index] for index, name in enumerate(names)}

    def view(self, first: int, count: int) -> dict[str, Buffer]:
        """Returns `count` slots, from slot `first` on, without copying them."""
        return {name: buffer[first : first + count] for name, buffer in self._buffers.items()}

    def move(self, source: int, target: int, length: int, first: int = 0) -> None:
        """Copies the positions from `first` up to `length` from slot `source` to slot `target`."""
        self._make_current()  # Releasing a sequence moves a slot before the thread has run any engine.
        for stack in self._stacks:
            stack[:, target, :, first:length] = stack[:, source, :, first:length]
