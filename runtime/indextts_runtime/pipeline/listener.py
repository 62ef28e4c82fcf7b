"""Follows the player at the other end of a live stream, as it would be if it played each chunk at once."""

import threading
import time
from dataclasses import dataclass, field

PLAYER_BUFFER_SECONDS = 0.05  # A chunk that is later than this is an underrun.
# Until a listener has so much in hand, one slow chunk would be heard. Few may be in that state at once.
SETTLED_LEAD_SECONDS = 1.5
MOST_STARTING_CHUNKS = 5  # A stream that has not settled by then never will, and must keep no other out.


@dataclass(eq=False)
class Listener:
    """`name` is the same for all the sentences of a reply, which are streams of their own."""

    name: str
    in_reply: bool
    may_wait: bool
    playback_ends: float  # It is 0 until the listener has anything to play.
    has_turn: bool = False
    waited_seconds: float = 0
    chunks: int = 0
    longest_lead: float = 0
    is_settled: bool = False
    turn_changed: threading.Condition = field(default_factory=threading.Condition)

    @property
    def lead(self) -> float:
        """The seconds of audio that it has not played yet."""
        return max(0.0, self.playback_ends - time.monotonic())

    def note_audio(self, seconds: float) -> float:
        """Takes a chunk, and returns for how long the player had been silent, if that could be heard."""
        now = time.monotonic()
        late = now - self.playback_ends if self.playback_ends else 0
        self.playback_ends = max(self.playback_ends, now) + seconds
        self.chunks += 1
        self.longest_lead = max(self.longest_lead, self.lead)
        is_hopeless = self.chunks >= MOST_STARTING_CHUNKS and self.longest_lead < SETTLED_LEAD_SECONDS
        self.is_settled = self.lead >= SETTLED_LEAD_SECONDS or is_hopeless
        return late if late > PLAYER_BUFFER_SECONDS else 0
