"""A text that is still being written is divided as soon as that is safe."""

from unittest import mock

import pytest

from indextts_runtime.text import nemo
from indextts_runtime.text.frontend import TextPreparer
from tests.support.text import tokenizer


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


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("sentence", ["See No. 5 on Main Ave. today, Jan. 3. ", "Dr. J. Vale said “Go!” ", "So did I."]),
        ("sentence", ["Steps:\n1. Mix it...\n", "2. Bake for 20. ", "Or 3.5. ", "Done?"]),
        ("sentence", ["他有多少？", "100。", "好"]),
        ("clause", ["Take the revenue - the cost of all the goods sold = 5, ", "you see"]),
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
