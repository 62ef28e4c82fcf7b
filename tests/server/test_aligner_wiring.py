"""The aligner's way through the server. The tiny model speaks noise, so test_aligner.py judges the times."""

from itertools import pairwise

import numpy as np
import pytest

from indextts_client import Client, InvalidRequest, Speech
from indextts_export.companions import aligner
from indextts_export.errors import ExportError
from testkit import exports
from testkit.gateways import ENDLESS
from testkit.servers import Server

TEXT = 'It is $25. <break time="1s"/> Thank you.'
BRIEF = ENDLESS | {"max_mel_tokens": 25, "max_text_tokens_per_segment": 120, "seed": 1}


def test_words_and_takes_reach_the_caller_and_change_no_audio(exported):
    with Server(exports.with_aligner(exported("tiny-2.5"))) as running, Client(running.grpc) as client:
        plain = client.speak(TEXT, **BRIEF)
        assert running.calls("aligner") == 0
        timed = client.speak(TEXT, word_timestamps=True, **BRIEF)
        streamed = Speech.join(client.stream(TEXT, word_timestamps=True, **BRIEF))
        retaken = client.speak(TEXT, max_takes=2, **BRIEF)
    np.testing.assert_array_equal(timed.samples, plain.samples)
    for speech in (timed, streamed):
        assert [word.text for word in speech.words] == ["It", "is", "$25", "Thank", "you"]
        assert all(a.start <= a.end <= b.start for a, b in pairwise(speech.words))
        assert speech.words[2].end < speech.segments[1].start <= speech.words[3].start + 0.001
    assert retaken.details["takes"] == 4 and "did not pass in 2 takes" in retaken.warnings[-1]


@pytest.mark.parametrize("control", [{"word_timestamps": True}, {"max_takes": 2}])
def test_a_server_without_it_says_how_to_add_it(client, control):
    with pytest.raises(InvalidRequest, match=f"{next(iter(control))} needs the aligner.*--aligner"):
        client.speak("Hello.", **control)


@pytest.mark.heavy
def test_a_checkpoint_that_is_not_a_whisper_is_refused_by_name(tmp_path):
    with pytest.raises(ExportError, match=r"--aligner-checkpoint must be .* has no model.safetensors"):
        aligner.locate(str(tmp_path))
    for name in aligner.FILES:
        (tmp_path / name).write_text("{}")
    with pytest.raises(ExportError, match="not a multilingual Whisper"):
        aligner.load_graph(aligner.locate(str(tmp_path)), tmp_path)
