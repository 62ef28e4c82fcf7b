"""A reply that comes in pieces is read as the same text whole, and its hidden text stays hidden."""

import asyncio
import random
from itertools import pairwise
from types import SimpleNamespace
from unittest import mock

import pytest

from indextts_client import InvalidRequest, Sentences, Unavailable
from indextts_gateway.conversation.reply import Reply, SessionSettings
from indextts_gateway.conversation.session import MAX_WAITING_CHARACTERS
from indextts_runtime.errors import InvalidInput
from indextts_runtime.text import nemo
from indextts_runtime.text.frontend import TextPreparer
from indextts_runtime.text.scene.reader import SceneReader
from tests.support import replies
from tests.support.text import tokenizer
from tests.support.tiers import slow

FLUSH = None


class FrontEnd:
    """Stands in for the client, and calls the real text front end in this process."""

    def __init__(self):
        self.preparer = SceneReader(TextPreparer(tokenizer("2.5"), 600, {}))

    async def sentences(self, text, unit, is_whole, text_before, **_):
        try:
            found = self.preparer.sentence_ends(text, "auto", "", text_before, unit, is_whole)
        except InvalidInput as error:
            raise InvalidRequest(str(error)) from None
        *texts, rest = (text[start:end] for start, end in pairwise([0, *found.ends, len(text)]))
        if is_whole and rest:
            return Sentences([*texts, rest], "", True, [*found.shown, ""])
        return Sentences(texts, rest, found.is_finished, found.shown)

    def read(self, text, text_before="", text_after=""):
        """Gives the words that are spoken, those that are shown, and the milliseconds of the breaks."""
        try:
            prepared = self.preparer.prepare(text, "auto", 600, True, "", text_before, text_after)
        except InvalidInput as error:
            assert error.reason == "nothing_to_speak"
            return [], [], 0
        spoken = replies.words(each.spoken for each in prepared.segments)
        shown = replies.words(["".join(prepared.shown)])
        return spoken, shown, sum(max(0, pause) for pause in prepared.pauses)


@pytest.fixture
def front():
    with mock.patch.object(nemo, "PACKAGE", "not-installed"):
        yield FrontEnd()


def sentences_of(client, pieces, unit="sentence", flush_after=0):
    """Gives the reply's sentences. A float among the pieces is a pause, and `given` counts the pieces."""

    async def run():
        reply = Reply(client, SessionSettings(SimpleNamespace(controls={}), unit, False, flush_after, 30))
        found, given = [], 0

        async def collect():
            async for sentence in reply.sentences():
                found.append(SimpleNamespace(**vars(sentence), given=given))

        collecting = asyncio.create_task(collect())
        for piece in pieces:
            if isinstance(piece, str):
                assert reply.add(piece, MAX_WAITING_CHARACTERS - reply.characters)
            elif piece is FLUSH:
                reply.flush()
            given += 1
            for _ in range(3):
                await asyncio.sleep(piece if isinstance(piece, float) else 0)
        reply.end()
        await collecting
        return found

    return asyncio.run(run())


def heard(front, pieces, **options):
    sentences = sentences_of(front, pieces, **options)
    spoken, _, pauses = zip(
        ([], [], 0), *(front.read(each.text, **each.context) for each in sentences), strict=True
    )
    return sum(spoken, []), replies.words(each.shown for each in sentences), sum(pauses)  # noqa: RUF017


@pytest.mark.parametrize("seeds", [range(30), slow(range(30, 200))])
def test_any_pieces_are_read_and_shown_as_the_whole(front, seeds):
    for seed in seeds:
        draw = random.Random(seed)
        text = replies.reply(draw)
        unit = draw.choice(["sentence", "sentence", "clause", "none"])
        whole = front.read(text)
        assert heard(front, replies.pieces(text, draw), unit=unit) == whole, (seed, text)
        assert "hush" not in str(whole).lower(), (seed, text)


@pytest.mark.parametrize("tag", ["think", "thinking", "reasoning"])
@pytest.mark.parametrize("start", ["", "Good morning. ", "Good morning, and "])
def test_reasoning_that_comes_word_by_word_is_not_spoken(front, start, tag):
    text = f"{start}<{tag}>It is seven. We say no.</{tag}> Hello."
    words = replies.words([start + "Hello"])
    assert heard(front, [f"{word} " for word in text.split(" ")]) == (words, words, 0)


@pytest.mark.parametrize("unit", ["sentence", "none"])
@pytest.mark.parametrize("size", [4999, 10**6])
@pytest.mark.parametrize(
    ("opening", "filler", "closing"),
    [
        ("<think>", "Hush now. ", "</think>"),
        ("Well, <think>", "Hush now. ", "</think>"),
        ("<!--", "Hush - now. ", "-->"),
        ("![](data:image/png;base64,", "HushHushHu", ")"),
    ],
)
def test_hidden_text_may_be_of_any_length(front, opening, filler, closing, size, unit):
    text = f"{opening}{filler * 25_000}{closing} The answer is 5. Bye."
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    spoken, shown, _ = heard(front, pieces, unit=unit)
    assert spoken[-5:] == ["The", "answer", "is", "five", "Bye"] and len(spoken) == len(shown) <= 6


@pytest.mark.parametrize("text", [each for each in replies.HIDING if "[" not in each])
def test_a_flush_at_any_place_reveals_no_silent_element(front, text):
    for place in range(1, len(text), 3):
        assert "hush" not in str(heard(front, [text[:place], FLUSH, text[place:]])).lower(), text[:place]


def test_a_flush_inside_code_leaves_the_fence_open(front):
    spoken, *_ = heard(front, ["```py\nrun\n", FLUSH, "stop\n```\n\n[Done](/hush)"])
    assert spoken == ["run", "stop", "Done"]


def test_a_sentence_does_not_wait_for_the_reasoning_after_it(front):
    pieces = ["Good morning. <think>", *["Hush. ", 0.005] * 40, "</think>Hello."]
    first, second = sentences_of(front, pieces, flush_after=0.05)
    assert (first.shown, second.shown) == ("Good morning.", "Hello.") and first.given < len(pieces)


def test_a_reply_that_is_cut_off_while_it_reasons_keeps_that_hidden(front):
    assert heard(front, ["Good morning. <think>It is", " seven."])[0] == ["Good", "morning"]
    assert heard(front, ["Models write <think> first.", " Then more."])[0][-3:] == ["first", "Then", "more"]


def test_code_that_is_longer_than_a_request_is_spoken_in_parts(front):
    text = "```\n" + "go on\n" * 4000 + "```\n\n[Done](/hush)"
    assert heard(front, [text])[0] == ["go", "on"] * 4000 + ["Done"]


def test_a_split_that_fails_ends_no_sentence():
    client = SimpleNamespace(sentences=mock.AsyncMock(side_effect=Unavailable("the queue is full")))
    sentences = sentences_of(client, ["Ask Mr.", 0.02, " Vale."], flush_after=0.01)
    assert [each.text for each in sentences] == ["Ask Mr. Vale."]


def performed(front, text, text_before="", text_after=""):
    scene = front.preparer.prepare(text, "auto", 600, True, "", text_before, text_after)
    assert not scene.warnings, text
    return [(each.spoken, role.direction) for each, role in zip(scene.segments, scene.roles, strict=True)]


def test_direction_holds_however_a_scene_is_cut_into_pieces(front):
    for seed in range(40):
        draw = random.Random(seed)
        text = "<speak>Here it is. " + " ".join(draw.choices(replies.DIRECTED, k=3)) + "</speak>"
        unit = draw.choice(["sentence", "sentence", "clause", "none"])
        sentences = sentences_of(front, replies.pieces(text, draw), unit=unit)
        turns = [turn for each in sentences for turn in performed(front, each.text, **each.context)]
        assert replies.directed_words(turns) == replies.directed_words(performed(front, text)), (seed, text)


@pytest.mark.parametrize("unit", ["sentence", "none"])
def test_direction_outlasts_a_flush_and_another_speaker_gets_a_gap_but_no_cues(front, unit):
    pieces = [
        '<voice name="Li">你好。',
        FLUSH,
        "再见。</voice><voice na",
        FLUSH,
        'me="Ann">',
        FLUSH,
        "I have 6.",
    ]
    sentences = sentences_of(front, [*pieces, FLUSH, "</voice></speak>"], unit=unit)
    turns = [turn for each in sentences for turn in performed(front, each.text, **each.context)]
    assert [(spoken, direction.voice) for spoken, direction in turns] == [
        ("你好.", "Li"),
        ("再见.", "Li"),
        ("I have six.", "Ann"),
    ]
    assert [front.read(each.text)[2] for each in sentences] == [0, 0, 400] and not sentences[-1].context
