"""The text front end chooses the language, and gives the official tokens and segments."""

import random
from unittest import mock

import pytest

from indextts_runtime.errors import InvalidInput
from indextts_runtime.text import japanese
from indextts_runtime.text.traced import TracedText
from testkit.conformance.kit import TINY, load_cases
from tests.support.text import VERSIONS, ids_of, prepare, said, tokenizer

RANKS = 421  # Of the stand-in vocabulary. Control tokens follow.


def controls_in(script):
    return [id_ - RANKS for segment in script.segments for id_ in segment.ids if id_ >= RANKS]


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("Hello", 0),
        ("7", 0),
        ("Visit Los Angeles today", 0),
        ("The jalapeño is from El Paso.", 0),
        ("Print A4", 0),
        ("你好 world", 1),
        ("ni3 hao3", 1),
        ("¿Qué tal?", 3),
        ("Hola", 3),
        ("El paquete pesa poco y cuesta 21 €.", 3),
        ("会議です", 7),
        ("ｶｲｷﾞ", 7),
        ("مرحبا", 13),
    ],
)
def test_the_language_is_guessed(text, row):
    script = prepare("2.5", text)
    assert (script.language_row, controls_in(script)[0]) == (row, 2 + row)


@pytest.mark.parametrize(
    ("lang", "row", "warned"), [("zhen", 105, False), ("yue", 99, True), ("de", 2, True)]
)
def test_other_language_codes(lang, row, warned):
    script = prepare("2.5", "Hallo", lang)
    assert (script.language_row, bool(script.warnings)) == (row, warned)


def test_version_2_refuses_a_language_that_it_lacks():
    with pytest.raises(InvalidInput, match="lang must be auto, zh or en"):
        prepare("2.0", "Hola", "es")


@pytest.mark.parametrize("normalize", [False, True])
def test_typed_text_never_becomes_a_control_token(normalize):
    text = "Say <|HAPPY|> or <|endoftext|> or <|SPECIAL_TOKEN_1|> or &#xD800;a&#xD800; or <|1.00|>"
    script = prepare("2.5", text, "ar", 500, normalize)
    assert controls_in(script) == [15]


@pytest.mark.parametrize("normalize", [False, True])
def test_a_reading_is_wrapped_and_never_cut(normalize):
    script = prepare("2.5", "他在银<行|hang2>a <bass|B AE1 S>", "zh", 4, normalize)
    readings = [segment for segment in script.segments if "|" in segment.text]
    assert [(s.text, s.spoken, s.ids[-2] - RANKS) for s in readings] == [
        ("<行|hang2>", "HANG2", 123),
        ("<bass|B AE1 S>", "B AE1 S", 122),
    ]
    with pytest.raises(InvalidInput, match="more than 600 tokens"):
        prepare("2.5", "<a|" + "Q" * 700 + ">", normalize=normalize)


def test_what_will_not_be_spoken_properly_is_reported():
    assert prepare("2.0", "你們說們", normalize=False).warnings == ["the vocabulary lacks: 們 說"]
    assert prepare("2.0", "你们 Ж").warnings == ["the vocabulary lacks: Ж"]
    assert prepare("2.5", "The † sign").warnings == ["these symbols are not spoken: †"]
    assert "numbers in lang 'la' reach the model as typed" in prepare("2.5", "Hora 7", "la").warnings[1]
    assert prepare("2.5", "It is 7").warnings == []


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("text", "message"),
    [("a" * 20_001, "at most 20,000"), ("a\ud800", "UTF-8"), ("", "nothing to speak")],
    ids=range(3),
)
def test_bad_text_is_refused(text, message, normalize):
    with pytest.raises(InvalidInput, match=message):
        prepare("2.5", text, normalize=normalize)


@pytest.mark.parametrize("name", TINY)
def test_plain_sentences_get_the_recorded_tokens_either_way(name):
    for case in load_cases(name).values():
        text, lang = case.request["text"], case.request.get("lang") or "auto"
        expected = [case.talker_ids(k) for k in range(len(case.observed["segments"]))]
        limit = case.request["max_text_tokens_per_segment"]
        assert ids_of(prepare(name[-3:], text, lang, limit, normalize=False)) == expected
        if len(expected) == 1 and "!" not in text:
            assert ids_of(prepare(name[-3:], text, lang, limit)) == expected


def test_an_exclamation_mark_is_lost_only_in_the_official_tokens():
    def tokens(text, normalize):
        return ids_of(prepare("2.5", text, normalize=normalize))

    assert tokens("Stop!", False) == tokens("Stop", False)
    assert tokens("Stop!", True) not in (tokens("Stop", True), tokens("Stop ", False))


@pytest.mark.parametrize("normalize", [False, True])
def test_japanese_is_divided_into_words(normalize):
    assert said("彼は料理が<上手|じょうず>だ。", normalize=normalize) == "彼 は 料理 が じょうず だ ."
    assert said("会議\0です", normalize=normalize).replace("\0 ", "") == "会議 です"
    assert controls_in(prepare("2.5", "これは<bass|B AE1 S>です", normalize=normalize)) == [9, 122, 122]


def test_a_missing_japanese_dictionary_is_reported():
    with mock.patch.dict("sys.modules", fugashi=None):
        tagger = japanese._tagger.__wrapped__()
    with mock.patch.object(japanese, "_tagger", lambda: tagger):
        script = prepare("2.5", "会議は3時です")
    assert script.segments[0].spoken == "会議は三時です"
    assert 'pip install "indextts-triton[japanese]"' in script.warnings[0]


@pytest.mark.parametrize("version", VERSIONS)
def test_any_text_is_divided_without_loss(version):
    choose = random.Random(0)
    parts = [*"aZ ,.!?'\"-:<|>\n\t你好。，…ßİΣ🎉\u200b\u3000\0", "the ", "Morning", "...", "<行|hang2>", "ﬁ"]
    for _ in range(500):
        text = "".join(choose.choices(parts, k=choose.randrange(60))) + choose.choice("a好")
        segments = prepare(version, text, "auto", choose.choice([1, 3, 8, 20, 600]), False).segments
        assert "".join(segment.text for segment in segments) == text
        assert all(s.ids[0] == 0 and s.ids[-1] == 1 and min(s.ids[1:-1]) > 1 for s in segments)


def test_the_real_vocabularies_give_the_official_ids(reference):
    pairs, pieces = (tokenizer(version, reference / "vocab") for version in VERSIONS)
    text = TracedText.typed("Hello, 世界! A <bass|B AE1 S>.")

    assert (pairs.size, pieces.size) == (60509, 12000)
    assert pairs.split(text, "en", 120, [])[0].ids == [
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
    assert pieces.split(TracedText.typed("Hello, 世界！"), "en", 120, [])[0].ids == [
        11122,
        10209,
        10201,
        22,
        10201,
        3755,
        10201,
        10481,
    ]
