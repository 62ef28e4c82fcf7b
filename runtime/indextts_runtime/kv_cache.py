"""The decoder's keys and values: one slot for each sequence, allocated once."""

from .engines.base import Buffer, Device
from .manifest import Manifest


class KvCache:
    """Buffers of [slots, heads, capacity, head size]. A run of neighbouring slots is a view, not a copy."""

    def __init__(self, device: Device, manifest: Manifest, slots: int) -> None:
        talker = manifest.talker
        shape = (slots, talker.heads, talker.capacity, talker.width // talker.heads)
        self.slots = slots
        self._buffers = {
            name: device.zeros(shape, manifest.precision) for name in manifest.graphs["gpt"].state
        }

    def view(self, first: int, count: int) -> dict[str, Buffer]:
        return {name: buffer[first : first + count] for name, buffer in self._buffers.items()}

    def move(self, source: int, target: int, length: int, first: int = 0) -> None:
        for buffer in self._buffers.values():
            buffer[target, :, first:length] = buffer[source, :, first:length]
