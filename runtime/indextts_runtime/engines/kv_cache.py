"""A decoder's keys and values: one slot for each sequence, allocated once."""

from ..manifest.specs import GraphSpec
from .interface import Buffer, Device


class KvCache:
    """Buffers of [slots, heads, capacity, head size]. A run of neighbouring slots is a view, not a copy."""

    def __init__(self, device: Device, graph: GraphSpec, slots: int) -> None:
        self.slots = slots
        self._enter = getattr(device, "enter", lambda: None)  # Only a GPU ties work to a thread's stream.
        self._buffers = {
            name: device.zeros((slots, *map(int, shape[1:])), graph.state_precision(name))
            for name, shape in graph.state.items()
        }

    def view(self, first: int, count: int) -> dict[str, Buffer]:
        return {name: buffer[first : first + count] for name, buffer in self._buffers.items()}

    def move(self, source: int, target: int, length: int, first: int = 0) -> None:
        self._enter()  # Releasing a sequence moves a slot before the thread has run any engine.
        for buffer in self._buffers.values():
            buffer[target, :, first:length] = buffer[source, :, first:length]
