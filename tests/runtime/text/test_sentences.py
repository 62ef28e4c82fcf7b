"""Text that comes in pieces is read as the same text whole."""

import random
from itertools import chain
from unittest import mock

import pytest

from indextts_runtime.errors import InvalidInput
from indextts_runtime.text import nemo
from indextts_runtime.text.frontend import TextPreparer
from tests.support import replies
from tests.support.text import tokenizer
from tests.support.tiers import slow


@pytest.fixture
def preparer():
    with mock.patch.object(nemo, "PACKAGE", "not-installed"):
        yield TextPreparer(tokenizer("2.5"), 600, {})


def stream(preparer, pieces, unit="sentence"):
    """Yields each sentence with the text before and after it, at the moment when it is settled."""
    before = waiting = ""
    for piece in [*pieces, None]:
        waiting += piece or ""
        ends = preparer.sentence_ends(waiting, "auto", "", before, unit, piece is None).ends
        ends += [len(waiting)] if piece is None else []
        for start, end in zip([0, *ends], ends, strict=False):
            yield before + waiting[:start], waiting[start:end], waiting[end:]
        taken = max(ends, default=0)
        before, waiting = before + waiting[:taken], waiting[taken:]


def read(preparer, before, text, after):
    try:
        prepared = preparer.prepare(text, "auto", 600, True, "", before, after)
    except InvalidInput:
        return [], 0
    return [segment.spoken for segment in prepared.segments], sum(max(0, pause) for pause in prepared.pauses)


@pytest.mark.parametrize("seeds", [range(12), slow(range(12, 80))])
def test_any_pieces_are_read_as_the_whole(preparer, seeds):
    for seed in seeds:
        draw = random.Random(seed)
        text = replies.reply(draw)
        sentences = stream(preparer, replies.pieces(text, draw), draw.choice(["sentence", "clause"]))
        spoken, pauses = zip(*(read(preparer, *sentence) for sentence in sentences), strict=True)
        whole, whole_pauses = read(preparer, "", text, "")
        assert (replies.words(chain(*spoken)), sum(pauses)) == (replies.words(whole), whole_pauses), (
            seed,
            text,
        )


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("sentence", ["See No. 5 on Main Ave. today, Jan. 3. ", "Dr. J. Vale said “Go!” ", "So did I."]),
        ("sentence", ["Steps:\n1. Mix it...\n", "2. Bake for 20. ", "Or 3.5. ", "Done?"]),
        ("sentence", ["他有多少？", "100。", "好"]),
        ("clause", ["Well then, ", "1,000 at 10:30; ", "you see"]),
    ],
)
def test_a_sentence_is_given_before_the_text_is_whole(preparer, unit, expected):
    found = list(stream(preparer, "".join(expected), unit))
    assert [text for _, text, _ in found] == expected
    assert all(len(after) < 12 for _, _, after in found)


@pytest.mark.parametrize(
    ("text", "is_finished"),
    [("I will find it.", True), ("好。", True), ("Ask Mr.", False), ("I will, ", False)],
)
def test_only_a_finished_sentence_is_fit_to_speak_after_a_wait(preparer, text, is_finished):
    assert preparer.sentence_ends(text, "auto", "", "", "sentence", False).is_finished == is_finished
