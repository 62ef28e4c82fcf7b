"""The decoder's keys and values: one slot for each sequence, allocated once."""

from .engine import Buffer, Device
from .errors import SetupError
from .manifest import Manifest
from .settings import MEBIBYTE, Settings


def cache_names(layers: int) -> tuple[str, ...]:
    return tuple(f"{kind}_{layer}" for layer in range(layers) for kind in ("keys", "values"))


def slot_count(manifest: Manifest, settings: Settings) -> int:
    """Every slot can hold the longest sequence, so none is ever evicted half way."""
    slot_bytes = 2 * manifest.talker.layers * manifest.max_positions * manifest.talker.width * 4
    slots = min(settings.kv_cache_mb * MEBIBYTE // slot_bytes, settings.max_sequences)
    if slots < 1:
        raise SetupError(f"--kv-cache-mb must be at least {-(-slot_bytes // MEBIBYTE)}, to hold one sequence")
    return slots


class KvCache:
    """Buffers of [slots, heads, capacity, head size]. A run of neighbouring slots is a view, not a copy."""

    def __init__(self, device: Device, manifest: Manifest, slots: int, capacity: int) -> None:
        talker = manifest.talker
        shape = (slots, talker.heads, capacity, talker.width // talker.heads)
        self.slots = slots
        self._buffers = {name: device.zeros(shape) for name in cache_names(talker.layers)}

    def view(self, first: int, count: int) -> dict[str, Buffer]:
        return {name: buffer[first : first + count] for name, buffer in self._buffers.items()}

    def move(self, source: int, target: int, length: int) -> None:
        for buffer in self._buffers.values():
            buffer[target, :, :length] = buffer[source, :, :length]
