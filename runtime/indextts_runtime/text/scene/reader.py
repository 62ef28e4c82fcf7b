"""Reads a text turn by turn, so that each speaker's line gets the segments that it would get alone."""

import re
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

from indextts_protocol.direction.elements import Direction
from indextts_protocol.direction.ssml import read_tags
from indextts_protocol.direction.turns import Turn, find_turns, turns_of
from indextts_protocol.errors import Reason
from indextts_protocol.speech import Transcript
from indextts_protocol.text.markup import BREAK, UNFINISHED
from indextts_protocol.text.silent import before_open_element, without_silent

from ...errors import InvalidInput
from ...repository.parts import Repository
from ..frontend import PreparedText, SentenceEnds, TextFrontend, TextPreparer, TextSegment
from ..markup.breaks import NO_BREAK, split_at_breaks
from ..traced import TracedText
from .role import Role
from .unused import unused_ssml

CUE_CHARACTERS = 300
LETTER = re.compile(r"[^\W\d_]")


@dataclass
class Scene:
    """A text as segments. Each list has an entry for each, and `pauses` also one for after the last."""

    is_directed: bool
    warnings: list[str]
    segments: list[TextSegment] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)
    typed: list[str] = field(default_factory=list)
    shown: list[str] = field(default_factory=list)
    transcripts: list[Transcript] = field(default_factory=list)  # It is empty unless they were asked for.
    pauses: list[int] = field(default_factory=lambda: [NO_BREAK])


class Line(NamedTuple):
    """A turn's words, with the cues on either side, and what is shown between it and the next turn."""

    turn: Turn
    text: str
    origins: list[int]
    before: str
    after: str
    gap: str


class SceneReader:
    """Has the front end read each turn, and gives every place back as one in the whole text."""

    def __init__(self, preparer: TextPreparer) -> None:
        self._preparer = preparer

    def prepare(
        self,
        text: str,
        language: str,
        limit: int | None,
        normalize: bool,
        glossary: str = "",
        before: str = "",
        after: str = "",
        transcribe: bool = False,
    ) -> Scene:
        """Takes the arguments of `TextPreparer.prepare`."""
        warnings: list[str] = []
        tagged = read_tags(text)
        turns = turns_of(tagged, warnings) if normalize else []
        if turns:
            _pauses_in(text)  # It refuses too many, and the limit is for all turns together.
        whole = Turn(0, len(text), text, list(range(len(text))), Direction(), False)
        lines = (
            _lines(turns, before, after) if turns else [Line(whole, text, whole.origins, before, after, "")]
        )
        scene, refusal = Scene(bool(turns), warnings), None
        starts: list[int] = []
        for line in lines:
            try:
                prepared = self._preparer.prepare(
                    line.text, language, limit, normalize, glossary, line.before, line.after
                )
            except InvalidInput as error:
                if error.reason != Reason.NOTHING_TO_SPEAK:
                    raise
                refusal = error
                for pause in _pauses_in(line.text):
                    _add_pause(scene, pause)
            else:
                _add_turn(scene, line, prepared, transcribe)
                edges = accumulate(len(segment.text) for segment in prepared.segments[:-1])
                # The rest of an expression that had to be cut has no typed text, and may end its turn.
                places = [*line.origins[: len(line.text)], line.turn.end]
                starts += [line.turn.start, *(places[edge] for edge in edges)]
        if refusal and not scene.segments:
            raise refusal
        scene.typed = [text[start:end] for start, end in pairwise([0, *starts[1:], len(text)])]
        unused = unused_ssml(tagged.tags, {role.language for role in scene.roles}, normalize)
        scene.warnings = list(dict.fromkeys([*scene.warnings, *unused]))
        return scene

    def sentence_ends(
        self, text: str, language: str, glossary: str, before: str, unit: str, is_whole: bool
    ) -> SentenceEnds:
        """Takes the arguments of `TextPreparer.sentence_ends`. Each turn ends a sentence."""
        settled = text if is_whole else before_open_element(text)
        begun = None if is_whole else UNFINISHED.search(settled)
        is_tag_begun = bool(begun and begun[0].startswith("<"))
        turns = find_turns(settled[: begun.start()] if begun and is_tag_begun else settled)
        if not turns:
            return self._preparer.sentence_ends(text, language, glossary, before, unit, is_whole)
        ends: list[int] = []
        shown: list[str] = []
        for line in _lines(turns, before, ""):
            is_last = line.turn is turns[-1]
            # The space after the last word so far tells that the word is whole.
            typed = line.turn.text.lstrip() if is_last else line.text
            found = self._preparer.sentence_ends(
                typed, language, glossary, line.before, unit, is_whole or not is_last
            )
            ends += [line.turn.start, *(line.origins[end] for end in found.ends if end < len(line.origins))]
            shown += [*found.shown[:-1], found.shown[-1] + line.gap]
        is_finished = found.is_finished and not is_tag_begun
        if unit == "none":
            return SentenceEnds([], ["".join(shown)], is_finished)
        return SentenceEnds(ends[1:], shown, is_finished)


def open_reader(repository: Repository) -> SceneReader:
    """Returns a reader for an exported repository, with all that its languages need already loaded."""
    frontend = TextFrontend(repository)
    frontend.warm_up()
    return SceneReader(frontend)


def _lines(turns: list[Turn], before: str, after: str) -> list[Line]:
    """Other turns are cues to one only within its sentence, or if no letter shows its language."""
    plain = before + "".join(turn.text for turn in turns) + after
    edges = list(accumulate((len(turn.text) for turn in turns), initial=len(before)))
    # These are the places in `plain` that no cue reaches across.
    walls = [
        0,
        *(edge for edge, turn in zip(edges[1:], turns[1:], strict=False) if not turn.continues),
        len(plain),
    ]
    lines, wall = [], 0
    for number, turn in enumerate(turns):
        wall += bool(number) and not turn.continues
        text, space = turn.text.strip(), len(turn.text) - len(turn.text.lstrip())
        start = edges[number] + space
        end = start + len(text)
        first, last = walls[wall : wall + 2] if LETTER.search(BREAK.sub("", text)) else (0, len(plain))
        if number:
            first = max(first, start - CUE_CHARACTERS)
        if following := turns[number + 1 : number + 2]:
            last = min(last, end + CUE_CHARACTERS)
            gap = " " * plain[end : end + 1].isspace() if following[0].continues else "\n\n"
        cues = [cue if cue.strip() else "" for cue in (plain[first:start], plain[end:last])]
        lines.append(Line(turn, text, turn.origins[space:], cues[0], cues[1], gap if following else ""))
    return lines


def _add_turn(scene: Scene, line: Line, prepared: PreparedText, transcribe: bool) -> None:
    _add_pause(scene, prepared.pauses[0])
    scene.pauses += prepared.pauses[1:]
    scene.warnings += prepared.warnings
    scene.segments += prepared.segments
    scene.shown += (segment.shown.text for segment in prepared.segments)
    scene.shown[-1] += line.gap
    for number in range(len(prepared.segments)):
        continues = line.turn.continues and not number
        scene.roles.append(Role(prepared.language, prepared.language_row, line.turn.direction, continues))
    for transcript in prepared.transcripts() if transcribe else ():
        words = [
            word._replace(start=line.origins[word.start], end=line.origins[word.end - 1] + 1)
            for word in transcript.words
        ]
        scene.transcripts.append(Transcript(transcript.text, words))


def _pauses_in(text: str) -> list[int]:
    return [pause for _, pause in split_at_breaks(TracedText.typed(without_silent(text)))]


def _add_pause(scene: Scene, pause: int) -> None:
    if pause != NO_BREAK:
        scene.pauses[-1] = max(scene.pauses[-1], 0) + pause
