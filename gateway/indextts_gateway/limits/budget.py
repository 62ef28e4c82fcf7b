"""Bounds the bytes that all callers together make the gateway hold."""

import asyncio


class Budget:
    """Holders beyond their share wait for room.

    One at a time may overdraw, so that any single job is possible, and half-done jobs never block each other.
    """

    def __init__(self, max_bytes: int, share_bytes: int) -> None:
        self._max_bytes, self._share_bytes = max_bytes, share_bytes
        self._held: dict[object, int] = {}
        self._overdrawn: object = None
        self._freed = asyncio.Event()

    async def hold(self, holder: object, size: int) -> None:
        """Waits until the holder may have `size` bytes in all."""
        while holder is not self._overdrawn and not self.try_to_hold(holder, size):
            if self._overdrawn is None:
                self.release(holder)
                self._overdrawn = holder
            else:
                self._freed.clear()
                await self._freed.wait()

    def try_to_hold(self, holder: object, size: int) -> bool:
        """Holds `size` if it is free now. Such a holder may last for ever, so it never overdraws."""
        held = self._held.get(holder, 0)
        if size > max(self._share_bytes, held) and sum(self._held.values()) - held + size > self._max_bytes:
            return False
        if size < held:
            self.release(holder)
        if size > self._share_bytes:
            self._held[holder] = size
        return True

    def release(self, holder: object) -> None:
        if holder is self._overdrawn:
            self._overdrawn = None
        elif self._held.pop(holder, None) is None:
            return
        self._freed.set()
