import random

import pytest

from indextts_runtime.errors import InvalidInput
from indextts_runtime.text.byte_pairs import BytePairs
from indextts_runtime.text.frontend import TextFrontend
from indextts_runtime.text.sentence_pieces import SentencePieces
from indextts_runtime.text.traced import TracedText
from kit import TINY

RANKS = 421  # Of the stand-in vocabulary. Control tokens follow.


@pytest.fixture
def prepare(repository):
    def run(name, text, lang="auto", limit=120, normalize=False):
        return TextFrontend(repository(name)).prepare(text, lang, limit, normalize)

    return run


def controls_in(script):
    return [id_ - RANKS for segment in script.segments for id_ in segment.ids if id_ >= RANKS]


@pytest.mark.parametrize(
    ("text", "row"), [("Hello", 0), ("你好 world", 1), ("¿Qué tal?", 3), ("会議です", 7), ("مرحبا", 13)]
)
def test_the_language_is_guessed_from_the_script(prepare, text, row):
    script = prepare("tiny-2.5", text)
    assert (script.language_row, controls_in(script)) == (row, [2 + row])


@pytest.mark.parametrize(
    ("lang", "row", "warned"), [("zhen", 105, False), ("yue", 99, True), ("de", 2, True)]
)
def test_other_language_codes(prepare, lang, row, warned):
    script = prepare("tiny-2.5", "Hallo", lang)
    assert (script.language_row, bool(script.warnings)) == (row, warned)


def test_version_2_refuses_a_language_that_it_lacks(prepare):
    with pytest.raises(InvalidInput, match="lang must be auto, zh or en"):
        prepare("tiny-2.0", "Hola", "es")


def test_typed_text_never_becomes_a_control_token(prepare):
    script = prepare(
        "tiny-2.5", "Say <|HAPPY|> or <|endoftext|> or <|SPECIAL_TOKEN_1|> or <|1.00|>", "ar", 500
    )
    assert controls_in(script) == [15]


def test_a_reading_is_wrapped_and_never_cut(prepare):
    script = prepare("tiny-2.5", "他在银<行|hang2>, a <bass|B AE1 S>", "zh", limit=4)
    readings = [segment for segment in script.segments if "|" in segment.text]
    assert [(s.text, s.spoken, s.ids[-2] - RANKS) for s in readings] == [
        ("<行|hang2>", "HANG2", 123),
        ("<bass|B AE1 S>", "B AE1 S", 122),
    ]
    with pytest.raises(InvalidInput, match="more than 600 tokens"):
        prepare("tiny-2.5", "<a|" + "Q" * 700 + ">")


def test_what_will_not_be_spoken_properly_is_reported(prepare):
    assert prepare("tiny-2.0", "你們說們").warnings == ["the vocabulary lacks: 們 說"]
    assert prepare("tiny-2.5", "It is 7", normalize=True).warnings[0].startswith("numbers and symbols")
    assert prepare("tiny-2.5", "It is 7", normalize=False).warnings == []


@pytest.mark.parametrize("name", TINY)
def test_any_text_is_divided_without_loss(repository, name):
    frontend, choose = TextFrontend(repository(name)), random.Random(0)
    parts = [*"aZ ,.!?'\"-:<|>\n\t你好。，…ßİΣ🎉\u200b\u3000\0", "the ", "Morning", "...", "<行|hang2>", "ﬁ"]
    for _ in range(500):
        text = "".join(choose.choices(parts, k=choose.randrange(60))) + choose.choice("a好")
        segments = frontend.prepare(text, "auto", choose.choice([1, 3, 8, 20, 600]), False).segments
        assert "".join(segment.text for segment in segments) == text
        assert all(s.ids[0] == 0 and s.ids[-1] == 1 and min(s.ids[1:-1]) > 1 for s in segments)


def test_the_real_vocabularies_give_the_official_ids(reference):
    pairs = BytePairs(reference / "vocab" / "multilingual_zh_ja_yue_char_del.tiktoken")
    pieces = SentencePieces(reference / "vocab" / "bpe.model")
    text = TracedText.typed("Hello, 世界! A <bass|B AE1 S>.")

    assert (pairs.size, pieces.size) == (60509, 12000)
    assert pairs.split(text, "en", 120).pieces[0].ids == [
        58838,
        7627,
        11,
        220,
        48721,
        53743,
        0,
        257,
        220,
        58958,
        33,
        31190,
        16,
        318,
        58958,
        13,
    ]
    assert pieces.split(TracedText.typed("Hello, 世界！"), "en", 120).pieces[0].ids == [
        11122,
        10209,
        10201,
        22,
        10201,
        3755,
        10201,
        10481,
    ]
