"""The emotion model's answer is parsed into eight weights, however it is written."""

import pytest

from indextts_runtime.emotion.from_text import parse
from tests.support.emotions import vector


@pytest.mark.parametrize(
    ("answer", "weights"),
    [
        ('{"高兴": 0.8, "愤怒": 0.0, "惊讶": 0.25, "自然": 0}', {"happy": 0.8, "surprised": 0.25}),
        ('<think>高兴: 1</think>\n```json\n{"恐惧": "0.6", "反感":.5,', {"afraid": 0.6, "disgusted": 0.5}),
        ("{'Happy': 7, 'sad': -1, 'angry': 1e-1, 'calm': 1e999}", {"happy": 1.2, "angry": 0.1, "calm": 1.2}),
        ("悲伤：0.9，低落：0.1.", {"sad": 0.9, "melancholic": 0.1}),
        ('"愤怒"', {"angry": 1}),
        ('{"emotion": "Surprised"}', {"surprised": 1}),
        ('{"高兴": "恐惧"}', {"afraid": 1}),
        ('{"高兴": 0, "悲伤": NaN, "愤怒": null}', {"calm": 1}),
        ("unhappy [1, 2]", {"calm": 1}),
        ("", {"calm": 1}),
    ],
)
def test_an_answer_is_parsed_tolerantly(answer, weights):
    assert parse(answer, "") == vector(**weights)


@pytest.mark.parametrize("word", ["很低落", "Melancholy", "melancholic", "DEPRESSION", "depressed", "gloomy"])
def test_melancholy_words_swap_sad_and_melancholic(word):
    assert parse('{"悲伤": 0.9, "低落": 0.1}', f"a {word} mood") == vector(sad=0.1, melancholic=0.9)
    assert parse("悲伤", word) == vector(melancholic=1)
