"""By default no segment takes much over 20 s to say, in any language. A given limit stays as it is."""

import wave

import pytest

from indextts_runtime.text.frontend import TextPreparer
from indextts_runtime.text.languages import Languages
from indextts_runtime.text.segment.duration import MAX_SEGMENT_SECONDS, expected_seconds
from tests.support.text import VERSIONS, prepare, tokenizer

SENTENCES = [
    "The morning train left the station on time, and nobody on board was surprised by it. ",
    "Most of the people had made the same trip every day for many years. ",
    "They read the news, drank their coffee, and watched the fields go by in the early light. ",
    "Near the river the train slowed down, and a child began to count the boats. ",
    "An old man smiled at her and put his paper away. ",
    "By the time they reached the city, the sun was high and the streets were already full.",
]
PARAGRAPH = "".join(SENTENCES)
CHINESE = "早上的火车准时离开了车站，车上没有一个人感到意外。大多数人多年来每天都走同一条路。"
TEXTS = {
    "en": PARAGRAPH * 2,
    "zh": CHINESE * 6,
    "ja": "朝の電車は時間どおりに駅を出て、乗っている人はだれも驚きませんでした。" * 8,
    "es": "El tren de la mañana salió a tiempo de la estación, y nadie se sorprendió. " * 9,
    "ar": "غادر قطار الصباح المحطة في موعده، ولم يتفاجأ أحد من الركاب. " * 9,
    "mixed": (CHINESE + PARAGRAPH) * 2,
    "no punctuation": "and then we walked along the river " * 30,
    "numbers": "It cost 1,234,567 dollars in 1987, or 7,654,321 today. " * 8,
}


class WordTokenizer:
    """Has one token for each word or character, as the real vocabularies nearly do."""

    marks_readings = True
    languages = Languages()

    def choose_language(self, requested, guess, warnings):
        return guess, 0

    def encode(self, text, language):
        return [2] * sum(1 if word.isascii() else len(word) for word in text.split())

    def unknown_characters(self, text, language):
        return ""


def segments(text, limit=None):
    return TextPreparer(WordTokenizer(), 600, {}).prepare(text, "auto", limit, True).segments


def test_the_estimate_agrees_with_the_rates_reported_of_the_trained_model():
    assert len(PARAGRAPH.split()) == 90
    assert expected_seconds(PARAGRAPH) == pytest.approx(33, rel=0.1)
    assert len(CHINESE) / expected_seconds(CHINESE) == pytest.approx(4.3, rel=0.05)


def test_the_estimate_is_near_a_real_recording(reference):
    with wave.open(str(reference / "speech/6930-75918-0000.wav")) as recording:
        seconds = recording.getnframes() / recording.getframerate()
    assert expected_seconds("Concord returned to its place amidst the tents.") == pytest.approx(
        seconds, rel=0.2
    )


@pytest.mark.parametrize("name", TEXTS)
def test_no_segment_is_too_long_and_none_is_needlessly_short(name):
    seconds = [expected_seconds(segment.spoken) for segment in segments(TEXTS[name])]
    assert max(seconds) <= MAX_SEGMENT_SECONDS and len(seconds) <= 1 + sum(seconds) / 10


def test_a_given_limit_counts_only_tokens():
    assert [segment.text for segment in segments(PARAGRAPH)] == [
        "".join(SENTENCES[:3]),
        "".join(SENTENCES[3:]),
    ]
    assert len(segments(PARAGRAPH, 120)) == 1


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("normalize", [True, False])
def test_the_real_vocabularies_read_90_words_as_two_or_three_segments(reference, version, normalize):
    options = {"normalize": normalize, "folder": reference / "vocab"}
    typed = [segment.text for segment in prepare(version, PARAGRAPH, limit=None, **options).segments]
    assert len(typed) in (2, 3)
    assert not normalize or all(part.rstrip().endswith(".") for part in typed)
    assert len(prepare(version, PARAGRAPH, limit=160, **options).segments) == 1


@pytest.mark.parametrize("version", VERSIONS)
def test_text_that_is_taken_as_typed_is_bounded_too(version, monkeypatch):
    monkeypatch.setattr("indextts_runtime.text.frontend.DEFAULT_LIMIT", 600)  # These vocabularies are small.
    preparer = TextPreparer(tokenizer(version), 600, {})

    def longest(limit):
        return max(
            expected_seconds(x.spoken) for x in preparer.prepare(PARAGRAPH, "en", limit, False).segments
        )

    assert longest(None) <= MAX_SEGMENT_SECONDS < longest(599)
