"""Decides how long each of a stream's chunks is. Lengths are in mel frames, of which there are 86 a second.

Each chunk pays for the voice's prompt again, so few are better than many. But each must be made before the
listener has played those before it.
"""

import math
import re
from collections import deque
from typing import NamedTuple, Protocol

from ..audio.features import MEL_HOP, SAMPLE_RATE
from ..errors import InvalidInput
from .capacity import Capacity
from .listener import Listener

FRAME_RATE = SAMPLE_RATE / MEL_HOP
# So many frames that were already spoken are shown to the flow model again, for it to carry on from.
CONTEXT = 86
# So many frames are rendered and thrown away, because the model ends its speech where its frames end.
LOOK_AHEAD = 16
LONGEST_CHUNK = 690
# A chunk may grow by this share to finish its segment.
SLACK = 0.25
REPLY_SLACK = 1.5  # A reply's segments are single sentences, and a short last chunk of each would add up.
AUTO = "auto"
# The lengths of a segment's chunks, but for its last, have commas between them. A dash stands for none.
LISTED = re.compile(r"(?:-|\d{1,4}(?:,\d{1,4})*+)(?:;(?:-|\d{1,4}(?:,\d{1,4})*+))*+", re.ASCII)
SHORTEST_LISTED = 5
USED_LEAD = 0.75  # A chunk is planned to take this share of what the listener has in hand.
SAFE_SPEED = 1.25  # Under this, no choice keeps a listener going, and only fewer chunks shorten the stalls.


class Cut(NamedTuple):
    """A chunk has `frames`, or `slack` more if that ends its segment. It takes up to `ready`, if decoded."""

    frames: int
    slack: int = 0
    ready: int = 0


class Timing(NamedTuple):
    """Says how long a chunk took. `rendered` counts its frames with the context on both sides."""

    frames: int
    rendered: int
    render_seconds: float
    seconds_per_decoded_frame: float  # It is 0 if the codes were there already.


class Cuts(Protocol):
    """Chooses a stream's chunks, one after another."""

    def next(self, decoded_frames: int) -> Cut | None:
        """Takes the frames that the codes in hand allow. None stands for all the rest of the segment."""

    def note(self, timing: Timing, ends_segment: bool) -> None: ...


def frames_in(milliseconds: float) -> int:
    return math.ceil(milliseconds * FRAME_RATE / 1000)


class Doubling:
    """Makes each chunk twice as long as the one before. It ignores the clock, so a seed repeats it."""

    def __init__(self, first_chunk_ms: int, in_reply: bool = False) -> None:
        self._cut = Cut(frames_in(first_chunk_ms))  # The first waits for nothing that it does not need.
        self._slack = REPLY_SLACK if in_reply else SLACK

    def next(self, decoded_frames: int) -> Cut:
        return self._cut

    def note(self, timing: Timing, ends_segment: bool) -> None:
        frames = max(self._cut.frames, min(2 * self._cut.frames, LONGEST_CHUNK))
        self._cut = Cut(frames, int(self._slack * frames))


class Listed:
    """Repeats the cuts that an earlier stream reported. A segment that they do not reach is one chunk."""

    def __init__(self, text: str) -> None:
        if not LISTED.fullmatch(text):
            raise InvalidInput("cuts", f"must be {AUTO}, or the cuts in an earlier stream's details")
        self._segments = deque(deque(map(int, re.findall(r"\d+", each))) for each in text.split(";"))
        if any(frames < SHORTEST_LISTED for segment in self._segments for frames in segment):
            raise InvalidInput("cuts", f"must each be at least {SHORTEST_LISTED} frames")

    def next(self, decoded_frames: int) -> Cut | None:
        return Cut(self._segments[0].popleft()) if self._segments and self._segments[0] else None

    def note(self, timing: Timing, ends_segment: bool) -> None:
        if ends_segment and self._segments:
            self._segments.popleft()


def listed(segments: list[list[int]]) -> str:
    return ";".join(",".join(map(str, frames)) or "-" for frames in segments)


class Paced:
    """Makes each chunk as long as can be made in time, both alone and with a fair share of the server."""

    def __init__(
        self, first_chunk_ms: int, listener: Listener, capacity: Capacity, fixed_frames: int
    ) -> None:
        """`fixed_frames` are computed for every chunk, however short."""
        self._first = frames_in(first_chunk_ms)
        self._listener, self._capacity, self._fixed_frames = listener, capacity, fixed_frames
        self._last_frames = 0
        self._seconds_per_rendered_frame, self._seconds_per_decoded_frame = math.inf, 0.0

    def next(self, decoded_frames: int) -> Cut:
        seconds = USED_LEAD * self._listener.lead
        frames_per_second = FRAME_RATE * self._capacity.speed / max(1, self._capacity.pressing)
        shared = seconds * frames_per_second
        if not self._last_frames:
            # A stream that had to wait may wait a little longer, for a chunk that saves it the next.
            ready = min(self._listener.waited_seconds / 2 * frames_per_second, LONGEST_CHUNK)
            cut = _with_slack(shared) if shared > 2 * self._first else Cut(self._first)
            return cut._replace(ready=int(ready))
        least = 2 * (self._first if self._capacity.speed >= SAFE_SPEED else self._last_frames)
        return _with_slack(max(min(shared, self._made_alone(seconds, decoded_frames)), (1 + SLACK) * least))

    def note(self, timing: Timing, ends_segment: bool) -> None:
        if timing.rendered:
            self._last_frames = max(timing.frames, self._first)
            # The quickest chunk waited least for others, and even that shared the device with those pressing.
            alone = timing.render_seconds / max(1, self._capacity.pressing)
            each = max(alone, 1e-6) / (self._fixed_frames + timing.rendered)
            self._seconds_per_rendered_frame = min(self._seconds_per_rendered_frame, each)
        self._seconds_per_decoded_frame = timing.seconds_per_decoded_frame or self._seconds_per_decoded_frame

    def _made_alone(self, seconds: float, decoded_frames: int) -> float:
        """Takes rendering to be proportional to its frames. On a GPU it grows less: the safe side."""
        rendering, decoding = self._seconds_per_rendered_frame, self._seconds_per_decoded_frame
        left = seconds - rendering * (self._fixed_frames + CONTEXT + LOOK_AHEAD)
        return min(left / rendering, (left + decoding * decoded_frames) / (rendering + decoding))


def _with_slack(most: float) -> Cut:
    frames = min(int(most / (1 + SLACK)), LONGEST_CHUNK)
    return Cut(frames, int(SLACK * frames))
