"""Times come from attention and silence, and faults from times and confidence."""

import numpy as np
import pytest

from indextts_runtime.aligner.faults import judge
from indextts_runtime.aligner.timing import find_sound, warp, without_pauses

WORDS = ["please", "close", "the", "garden", "door", "before", "dinner"]


def attention(*lengths):
    """Each row looks at its own frames, and a little at all."""
    return np.repeat(np.eye(len(lengths)), lengths, axis=1) + 0.01


def test_each_row_gets_its_frames_and_one_that_was_not_said_gets_none():
    assert warp(attention(3, 5, 0, 2), np.zeros(4, bool)).tolist() == [0, 3, 8, 8, 10]
    assert np.diff(warp(attention(3, 5, 0, 2), np.ones(4, bool)))[2] == 1
    assert warp(np.ones((9, 2)), np.ones(9, bool))[[0, -1]].tolist() == [0, 2]


def test_a_word_loses_the_pause_and_its_neighbours_edge_but_keeps_a_stops_closure():
    audio = np.zeros(16000)
    for start, end in [(0, 0.03), (0.3, 0.4), (0.45, 0.6)]:
        audio[int(start * 16000) : int(end * 16000)] = 0.3
    assert without_pauses(np.array([[0, 0.9]]), find_sound(audio)).tolist() == [[0.3, 0.6]]


def faults(seconds=None, confidence=None, silence=0, pace=1, plain=True):
    lengths = [pace * (seconds or {}).get(word, 0.06 * (len(word) + 1)) for word in WORDS]
    ends = np.cumsum(lengths)
    has_sound = np.arange(round(100 * (ends[-1] + silence))) < 100 * ends[-1]
    sure = np.array([(confidence or {}).get(word, 0.9) for word in WORDS])
    return judge(WORDS, np.stack([ends - lengths, ends], 1), sure, [plain] * len(WORDS), has_sound).faults


@pytest.mark.parametrize("pace", [0.5, 1, 2])
def test_faults_are_found_at_any_pace(pace):
    gone = ("garden", "door")
    assert faults(pace=pace) == faults({"the": 0}, {"the": 0.01, "garden": 0.001}, pace=pace) == []
    assert faults(dict.fromkeys(gone, 0), dict.fromkeys(gone, 0.01), pace=pace) == [
        'words are missing from "garden" on'
    ]
    assert faults({"door": 1.5}, pace=pace) == ['words are repeated or added near "door"']


def test_a_long_silence_is_a_fault_and_doubt_is_one_only_in_plain_words():
    assert faults(silence=2.5) == ["it has a silence of 2.5 s"] and faults(silence=2.5, pace=2) == []
    doubted = {"garden": 1e-5, "door": 1e-4}
    assert (
        faults(None, doubted) == ['"garden" was not understood'] and faults(None, doubted, plain=False) == []
    )
