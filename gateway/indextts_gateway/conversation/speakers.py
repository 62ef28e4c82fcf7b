"""Follows the direction in a reply, each of whose sentences is a request of its own."""

from collections.abc import Mapping
from typing import Any

from indextts_client.controls import MAX_CHARACTERS
from indextts_protocol.direction.elements import Direction
from indextts_protocol.direction.ssml import still_open
from indextts_protocol.direction.turns import find_turns, has_speech, is_same_voice
from indextts_protocol.gaps import gap_ms
from indextts_protocol.text.markup import BREAK
from indextts_protocol.text.sentences import ends_sentence

LONGEST_BREAK_MS = 10_000
BREAK_CHARACTERS = len(f'<break time="{LONGEST_BREAK_MS}ms"/>')


class Speakers:
    """Gives each sentence the tags that are open where it starts, and a gap after another's words."""

    def __init__(self, controls: Mapping[str, Any]) -> None:
        self._controls = controls
        self.opening = ""  # These tags are open after the sentences so far.
        self._last: Direction | None = None
        self._last_shown = ""
        self._ends_in_break = False

    @property
    def room(self) -> int:
        """The most characters of a sentence."""
        is_directed = self.opening or self._last not in (None, Direction())
        return MAX_CHARACTERS - len(self.opening) - BREAK_CHARACTERS * bool(is_directed)

    def direct(self, text: str, shown: str, following: str) -> tuple[str, bool, bool]:
        """Returns the text to send, and whether what precedes it and what follows are no cues to it."""
        text = self.opening + text
        self.opening = still_open(text)
        directions = _directions(text)
        if not directions:
            self._ends_in_break |= bool(BREAK.search(text))
            return text, False, False
        last, is_apart_before = self._last, _is_apart(self._last, self._last_shown, directions[0])
        later = _directions(self.opening + following)
        is_apart_after = bool(later) and _is_apart(directions[-1], shown, later[0])
        before_breaks, *after_breaks = BREAK.split(text)
        has_gap = self._ends_in_break or not has_speech(before_breaks)
        self._last, self._last_shown = directions[-1], shown
        self._ends_in_break = bool(after_breaks) and not has_speech(after_breaks[-1])
        if last and not has_gap and not is_same_voice(last.voice, directions[0].voice):
            text = self._gap() + text
        # Without a letter, only its neighbours show its language.
        has_letter = any(map(str.isalpha, shown))
        return text, is_apart_before and has_letter, is_apart_after and has_letter

    def _gap(self) -> str:
        names = ("speaker_silence", "interval_silence", "max_pause_ms")
        # A wrong value is left for the server to refuse.
        given = {
            name: value for name in names if type(value := self._controls.get(name)) is int and value >= 0
        }
        return f'<break time="{min(gap_ms(given, changes_speaker=True), LONGEST_BREAK_MS)}ms"/>'


def _directions(text: str) -> list[Direction]:
    return [turn.direction for turn in find_turns(text)] or [Direction()] if has_speech(text) else []


def _is_apart(before: Direction | None, shown_before: str, direction: Direction) -> bool:
    if before is None or before == direction:
        return False
    return not is_same_voice(before.voice, direction.voice) or ends_sentence(shown_before)
