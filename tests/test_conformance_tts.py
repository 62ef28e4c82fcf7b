"""Every case, end to end through `tts` on the real server."""

import numpy as np
import pytest

from kit import CHAINED, case_parameters, error


@pytest.mark.parametrize("protocol", ["grpc", "http"])
@pytest.mark.parametrize("case", case_parameters())
def test_tts_matches_the_recording(server, case, protocol):
    speech = server(case.checkpoint).speak(protocol=protocol, **case.inputs)

    np.testing.assert_array_equal(speech.codes, case.codes)
    difference = error(speech.audio, case.recorded["waveform"])
    print(f"waveform {difference:.1e}")
    assert difference <= CHAINED["waveform"]
    assert speech.sample_rate == 22050
    reasons = [
        {"stop_token": "stop", "max_mel_tokens": "length"}[s["ended_by"]] for s in case.observed["segments"]
    ]
    assert [segment["finish_reason"] for segment in speech.details["segments"]] == reasons
