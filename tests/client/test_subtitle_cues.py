"""Timed words become cues that can be read."""

import re

import numpy as np

from indextts_client import Speech
from indextts_client.captions import subtitles
from indextts_client.captions.subtitle_cues import cues_of


def timed(text, pattern=r"Dr\.|\$?\w+", seconds=0.3):
    return [
        {"text": word[0], "start": seconds * n, "end": seconds * (n + 1)}
        | {"text_start": word.start(), "text_end": word.end()}
        for n, word in enumerate(re.finditer(pattern, text))
    ]


def test_cues_end_with_sentences_and_long_ones_are_cut_at_clauses_into_two_lines():
    text = (
        'Dr. Vale paid $25. "When the ferry finally docked at the pier, '
        'the passengers hurried down the ramp, and the gulls scattered."'
    )
    assert [cue["lines"] for cue in cues_of(text, timed(text))] == [
        ["Dr. Vale paid $25."],
        ['"When the ferry finally', "docked at the pier,"],
        ["the passengers hurried down the ramp,", 'and the gulls scattered."'],
    ]


def test_no_cue_is_too_long_or_too_slow_and_no_text_is_lost():
    for text, pattern, seconds in [("word " * 200, r"\w+", 1), ("今天“下雨”了" * 30, r"\w", 0.1)]:
        cues = list(cues_of(text, timed(text, pattern, seconds)))
        lines = [line for cue in cues for line in cue["lines"]]
        assert "".join(lines).replace(" ", "") == text.replace(" ", "") and not any(
            x[-1] == "“" for x in lines
        )
        assert (
            max(cue["end"] - cue["start"] for cue in cues) <= 7
            and max(len(x.encode("gbk")) for x in lines) <= 48
        )


def test_a_take_of_an_earlier_release_shows_neither_readings_nor_hidden_text():
    text = 'A <bass|B AE1 S> <break time="1s"/> & more.'
    srt = subtitles.write([{"text": text, "start": 0, "end": 1}], "srt", timed(text, r"^A|bass|more"))
    assert srt == "1\n00:00:00,000 --> 00:00:00,900\nA bass & more.\n\n"
    hiding = {"text": "<think>Hush.</think>Pay $5.", "spoken": "Pay five dollars.", "start": 0, "end": 1}
    for words in ([], timed(hiding["text"], r"Pay|\$5")):
        assert subtitles.write([hiding], "srt", words).endswith("\nPay five dollars.\n\n")


def result(text, seconds, has_words=True, **more):
    """Gives a whole utterance of one segment."""
    segment = {
        "text": text,
        "spoken": text,
        "shown": text,
        "start": 0,
        "end": seconds,
        "finish_reason": "stop",
    }
    words = {"words": [word | {"confidence": 1} for word in timed(text, r"\w+")]} if has_words else {}
    details = {"seed": 1, "warnings": [text], "segments": [segment]} | words | more
    return Speech(np.zeros(round(100 * seconds), np.float32), 100, np.int32([1]), details)


def test_any_results_join_on_one_clock_and_one_text(tmp_path):
    stream = [result("See you", 0.5, offset=0, segments=[], words=[]), result("See you", 0.5, offset=50)]
    stream[1].details["segments"][0]["end"] = 1
    parts = [result("Hello friend", 1), result("Good morning.", 2), result("Untimed", 1, False), *stream * 2]
    for joined in (Speech.join(parts), Speech.join([Speech.join(parts[:2]), Speech.join(parts[2:])])):
        assert [(each.start, each.end) for each in joined.segments] == [
            (0, 1),
            (1, 3),
            (3, 4),
            (4, 5),
            (5, 6),
        ]
        text = "".join(segment.text for segment in joined.segments)
        assert all(text[word.text_start : word.text_end] == word.text for word in joined.words)
        joined.save_subtitles(tmp_path / "all.srt")
        cues = re.findall(r"00:00:0(\d),000 --> .*\n(.*)", (tmp_path / "all.srt").read_text())
        assert dict(cues) == dict(
            zip("01345", ["Hello friend", "Good morning.", "Untimed", *["See you"] * 2], strict=True)
        )
    assert parts[0].segments[0].text == "Hello friend"
