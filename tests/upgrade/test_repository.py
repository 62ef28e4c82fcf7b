"""A release's repository is refused until it is exported again, and then answers as it did before."""

import os
import shutil
import subprocess
import wave

import numpy as np
import pytest

from indextts_client import Client
from indextts_runtime.engines.self_check import relative_error
from indextts_runtime.manifest.discovery import load_manifests
from indextts_runtime.manifest.exported_parts import ExportedPart, check_format
from indextts_runtime.server.installation import install_into
from testkit.conformance.companions import DEPFORMER, assert_matches, request_of, row_of
from testkit.conformance.kit import limit, recordings
from testkit.servers import FREE_PORTS, Speech, run
from tests.support.make import run_make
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


def options_of(repository):
    return [
        (part.model, part.target, part.heads, part.content.get("emotion_text"))
        for part in ExportedPart.all_in(repository)
    ]


@pytest.mark.parametrize(
    "words",
    [["serve", *FREE_PORTS], ["speak", "Hi."], ["read", "Hi."], ["doctor", "--no-server"]],
    ids=lambda words: words[0],
)
def test_each_command_refuses_it_with_a_command_for_each_part(release, released_export, tmp_path, words):
    result = run(*words, f"--repository={released_export}", cwd=tmp_path)
    printed = result.stdout + result.stderr
    assert result.returncode == 1 and "Traceback" not in printed
    assert printed.count(f"  indextts-triton export --out={released_export} ") == 2 + release.has_aligner


def test_a_users_own_triton_refuses_it_with_the_commands(released_export, tmp_path):
    triton = install_into(tmp_path / "triton", "")
    repository = shutil.copytree(released_export, tmp_path / "repository")
    command = [
        triton.executable,
        f"--backend-directory={triton.backends}",
        f"--model-repository={repository}",
    ]
    command += ["--model-control-mode=explicit", "--load-model=voices", "--allow-grpc=false"]
    command += ["--allow-metrics=false", "--http-address=127.0.0.1", "--http-port=0"]
    result = subprocess.run(
        command, env=os.environ | triton.environment, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    assert f"indextts-triton export --out={repository} --model=2.5 " in result.stdout + result.stderr


def test_the_commands_export_each_part_as_it_was(release, released_export, exported_again):
    check_format(exported_again)
    target = {"engine": "onnxruntime", "precision": "float32", "device": "cpu", "preset": "exact"}
    expected = [("2.5", target, None, True), ("personaplex", target, 2, None)]
    expected[1:1] = [("aligner", target, None, None)] * release.has_aligner
    assert options_of(exported_again) == options_of(released_export) == expected


def test_make_exports_again_and_carries_over_what_the_user_added(
    release, released_export, follow_advice, tmp_path
):
    """The checkpoint that make is given has no emotion model, and no part is asked for."""
    repository = shutil.copytree(released_export, tmp_path / "repository")
    probe = shutil.copytree(TODAY.root / "tests/upgrade/import_probe", repository / "import_probe")
    added = {"notes.txt": b"mine", "tts/1/default_voice.wav": CLIP}
    for name, content in added.items():
        (repository / name).write_bytes(content)
    with (repository / "tts/config.pbtxt").open("a") as config:
        config.write("# My own edit.\n")
    settings = [f"CHECKPOINT={release.root / 'pocket/checkpoint'}", f"REPOSITORY={repository}"]

    printed = run_make("speak", *settings, f"OUT={tmp_path / 'out.wav'}", "TEXT=Hello.")

    with wave.open(str(tmp_path / "out.wav")) as audio:
        assert audio.getnframes() > 0
    indextts, *optional = load_manifests(repository)
    assert indextts.emotion_text and [part.model for part in optional] == ["aligner"] * release.has_aligner
    assert {name: (repository / name).read_bytes() for name in added} == added and probe.exists()
    assert "My own edit" in (repository / "tts/config.pbtxt.previous").read_text()
    # The release did not record the companion's checkpoint, which is not the official one.
    (place,) = tmp_path.glob(f"repository.set-aside/*/{DEPFORMER}")
    assert f"moved to {place}" in printed and follow_advice(printed) == ["personaplex"]
    assert options_of(repository) == options_of(released_export)
    assert "Exporting" not in run_make("export", *settings)


@pytest.mark.parametrize("name", REQUESTS)
def test_a_seed_gives_the_released_audio(released_server, todays_server, name):
    released = released_server.speak(TEXT, **REQUESTS[name], **UNFADED)
    assert np.abs(released.audio).max() > 0.05
    assert_same_speech(todays_server.speak(TEXT, **REQUESTS[name], **UNFADED), released)


def test_another_seed_gives_other_codes(todays_server):
    """Otherwise the comparisons above could not notice a change in how a seed is used."""
    one, other = (todays_server.speak(TEXT, seed=seed, diffusion_steps=1, **HOT) for seed in (3, 4))
    assert one.codes.tolist() != other.codes.tolist()


def test_a_seed_gives_the_released_stream(released_server, todays_server):
    released = list(released_server.stream(TEXT, seed=5, voice="john", **UNFADED))
    today = list(todays_server.stream(TEXT, seed=5, voice="john", **UNFADED))
    assert len(released) > 1
    assert [len(chunk.audio) for chunk in today] == [len(chunk.audio) for chunk in released]
    assert_same_speech(Speech.join(today), Speech.join(released))


def test_the_companion_is_served(todays_server):
    case = recordings("depformer_tiny")["none"]
    with Client(todays_server.grpc) as client:
        outputs = client.infer(DEPFORMER, request_of(row_of(case)), ["frame", "logits"])
    assert_matches({name: batch[0] for name, batch in outputs.items()}, case)


def test_the_emotion_model_and_the_aligner_are_served(release, todays_server):
    inputs = {"emo_text": "so glad", "word_timestamps": release.has_aligner, "seed": 1, "diffusion_steps": 4}
    details = todays_server.speak("Good morning.", **inputs).details
    assert details["warnings"] == [] and len(details.get("words", [])) == 2 * release.has_aligner
