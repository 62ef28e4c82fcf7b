"""Today's server serves the release's repository, and answers as the released server does."""

import json

import numpy as np
import pytest

from indextts_client import Client
from indextts_runtime.engines.self_check import relative_error
from testkit.conformance.companions import DEPFORMER, assert_matches, request_of, row_of
from testkit.conformance.kit import limit, recordings
from testkit.servers import Speech
from tests.upgrade.versions import TODAY

pytestmark = pytest.mark.upgrade

TEXT = "Good morning, my friend. Please open the window and bring 12 green apples."
CLIP = (TODAY.root / "pocket" / "voices" / "john.wav").read_bytes()
# The pocket model is sure of its codes, so a high temperature is what lets the seed choose them.
HOT = {"temperature": 2, "top_p": 1, "top_k": 0, "max_mel_tokens": 40}
UNFADED = {"fade_ms": 0}  # The fade has another shape than it had.
REQUESTS = {
    "defaults": {"seed": 1},
    "named voice": {"seed": 2, "voice": "john", "duration_factor": 1.2, "max_text_tokens_per_segment": 8},
    "clip and emotion": {"seed": 3, "ref_audio": CLIP, "emo_vector": [0.5, 0, 0, 0, 0, 0, 0, 0.2], **HOT},
    "beams": {"seed": 4, "num_beams": 2, "diffusion_steps": 5, "cfg_rate": 0},
}


def assert_same_speech(today, released):
    """Today's answer may have more details than the release's, and only its timings may differ."""
    assert today.codes.tolist() == released.codes.tolist()
    assert today.sample_rate == released.sample_rate
    assert relative_error(today.audio, released.audio) <= limit("waveform", alone=False)
    assert set(released.details) <= set(today.details)
    assert set(released.details["timings"]) <= set(today.details["timings"])
    assert today.details["seed"] == released.details["seed"]
    for new, old in zip(today.details["segments"], released.details["segments"], strict=True):
        assert {key: new[key] for key in old} == old


def test_the_export_has_the_releases_own_models_and_configs(release, released_export):
    files = [*released_export.glob("*/config.pbtxt"), *released_export.glob("*/1/model.py")]
    assert {"tts", "tts_stream", "voices", DEPFORMER} <= {file.parent.name for file in files}
    for file in files:
        source = release.root / "model_repository" / file.relative_to(released_export)
        assert file.read_bytes() == source.read_bytes()


@pytest.mark.parametrize("name", REQUESTS)
def test_a_seed_gives_the_released_audio(released_server, todays_server, name):
    released = released_server.speak(TEXT, **REQUESTS[name], **UNFADED)
    assert np.abs(released.audio).max() > 0.05
    assert_same_speech(todays_server.speak(TEXT, **REQUESTS[name], **UNFADED), released)


def test_another_seed_gives_other_codes(upgraded_server):
    """Otherwise the comparisons above could not notice a change in how a seed is used."""
    one, other = (upgraded_server.speak(TEXT, seed=seed, diffusion_steps=1, **HOT) for seed in (3, 4))
    assert one.codes.tolist() != other.codes.tolist()


def test_a_seed_gives_the_released_stream(released_server, todays_server):
    released = list(released_server.stream(TEXT, seed=5, voice="john", **UNFADED))
    today = list(todays_server.stream(TEXT, seed=5, voice="john", **UNFADED))
    assert len(released) > 1
    assert [len(chunk.audio) for chunk in today] == [len(chunk.audio) for chunk in released]
    assert_same_speech(Speech.join(today), Speech.join(released))


def test_the_released_companion_is_served(released_export, upgraded_server):
    assert json.loads((released_export / DEPFORMER / "companion.json").read_bytes())["model"] == DEPFORMER
    case = recordings("depformer_tiny")["none"]
    with Client(upgraded_server.grpc) as client:
        outputs = client.infer(DEPFORMER, request_of(row_of(case)), ["frame", "logits"])
    assert_matches({name: batch[0] for name, batch in outputs.items()}, case)
