"""Has words spoken once that several cues show: under a moving highlight, as they are typed, or rolling."""

from itertools import pairwise

from .cue import Cue

BLINK_SECONDS = 0.02
TOUCHING_SECONDS = 0.1
BETWEEN_WORDS_SECONDS = 1  # The screen may be empty for this long while a highlight waits for the next word.


def drop_repeats(cues: list[Cue]) -> None:
    _join_growing(_with_words(cues))
    _drop_rolled_lines(_with_words(cues))
    _join_redrawn(_with_words(cues))


def _with_words(cues: list[Cue]) -> list[Cue]:
    return sorted((cue for cue in cues if cue.lines), key=lambda cue: cue.start)


def _absorb(first: Cue, repeat: Cue) -> None:
    first.end, first.lines = max(first.end, repeat.end), repeat.lines
    repeat.leave_out(f"is spoken as a part of cue {first.name}")


def _join_redrawn(cues: list[Cue]) -> None:
    # For each text, this has the cue that speaks it, the latest that shows it, and the latest highlight.
    showing: dict[tuple[str, ...], tuple[Cue, Cue, tuple[float, ...]]] = {}
    for cue in cues:
        key = cue.text, *cue.speakers
        if (shown := showing.get(key)) and _is_redrawn(cue, *shown):
            _absorb(shown[0], cue)
            showing[key] = shown[0], cue, cue.highlight or shown[2]
        else:
            showing[key] = cue, cue, cue.highlight


def _is_redrawn(cue: Cue, first: Cue, latest: Cue, highlight: tuple[float, ...]) -> bool:
    """A cue that only repeats the one before, and lasts long enough to be read, is said again."""
    gap = cue.start - first.end
    if cue.highlight and highlight and gap > -TOUCHING_SECONDS and cue.highlight != highlight:
        # A highlight that goes back has begun the line anew.
        return cue.highlight > highlight and gap <= BETWEEN_WORDS_SECONDS
    is_flash = min(cue.end - cue.start, latest.end - latest.start) < TOUCHING_SECONDS
    is_restyled = bool(cue.highlight) != bool(latest.highlight)
    return gap < -TOUCHING_SECONDS or (gap <= TOUCHING_SECONDS and (is_flash or is_restyled))


def _join_growing(cues: list[Cue]) -> None:
    """Joins cues that each add words to the one before, if that is the way of the whole file."""
    growing = [
        (before, cue)
        for before, cue in pairwise(cues)
        if cue.start - before.end <= TOUCHING_SECONDS
        and cue.speakers == before.speakers
        and cue.text.startswith(before.text)
        and cue.text != before.text
    ]
    in_one_line = sum(len(cue.lines) == len(before.lines) for before, cue in growing)
    if in_one_line >= max(2, len(cues) / 2):
        first_of: dict[Cue, Cue] = {}
        for before, cue in growing:
            first_of[cue] = first_of.get(before, before)
            _absorb(first_of[cue], cue)


def _drop_rolled_lines(cues: list[Cue]) -> None:
    """Keeps each line only where it is new, as automatic captions show it again beside the next."""
    repeated = [0, *(_repeated_lines(before, cue) for before, cue in pairwise(cues))]
    if 2 * sum(map(bool, repeated)) < len(cues):
        # In other files, a line is not new only if its whole cue stays on the screen without a blink.
        stays = [
            count == len(before.lines) < len(cue.lines) and abs(cue.start - before.end) < BLINK_SECONDS
            for count, (before, cue) in zip(repeated[1:], pairwise(cues), strict=True)
        ]
        repeated[1:] = [count * stay for count, stay in zip(repeated[1:], stays, strict=True)]
    for cue, count in zip(cues, repeated, strict=False):
        cue.lines = cue.lines[count:]
        if not cue.lines:
            cue.leave_out("only repeats the cue before")


def _repeated_lines(before: Cue, cue: Cue) -> int:
    if cue.start - before.end > TOUCHING_SECONDS or cue.start == before.start:
        return 0
    most = len(cue.lines) if cue.end - cue.start < TOUCHING_SECONDS else len(cue.lines) - 1
    return max((n for n in range(1, most + 1) if before.lines[-n:] == cue.lines[:n]), default=0)
