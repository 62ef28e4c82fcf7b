"""Runs the targets that a user starts with, and the pocket model's training, for real."""

import os
import shutil
import wave

import numpy as np
import pytest

from indextts_export.checkpoint import locate
from indextts_export.checkpoint.reader import Checkpoint
from pocket.corpus import CODE_SAMPLES, VOICES, WORDS, Corpus
from testkit.gateways import http_client
from testkit.paths import CHECKOUT
from testkit.servers import Server
from testkit.sounds import noise
from tests.support.make import MAKE, run_make, workspace

POCKET = "CHECKPOINT=pocket/checkpoint"
# Adam stands in for the optimiser of the `pocket` extra, which the tests' environment lacks.
STAND_IN_OPTIMIZER = "import torch\nSOAP = lambda weights, rate, **options: torch.optim.Adam(weights, rate)\n"


def seconds_of(path):
    with wave.open(str(path)) as audio:
        return audio.getnframes() / audio.getframerate()


def test_make_demo_speaks(exported, tmp_path):
    folder = workspace(tmp_path, {"demo/repository": exported("pocket")})
    output = run_make("demo", folder=folder)
    assert "is up to date" in output and "knows only these words" in output
    assert 2 < seconds_of(folder / "out.wav") < 10


@pytest.mark.slow
def test_make_speak_takes_a_text_and_a_voice(exported, tmp_path):
    folder = workspace(tmp_path, {"repository": exported("pocket")})
    assert "is up to date" in run_make("export", POCKET, folder=folder)
    settings = [POCKET, "TEXT=Thank you.", "VOICE=pocket/voices/john.wav", "OUT=thanks.wav"]
    run_make("speak", "--old-file=export", *settings, folder=folder)
    assert 0.5 < seconds_of(folder / "thanks.wav") < 2


def test_make_serve_serves_until_it_is_stopped_and_make_smoke_checks_it(exported, tmp_path):
    folder = workspace(tmp_path, {"repository": exported("pocket")})
    # `Server` appends `serve`, which is the target, and then the options.
    command = ["sh", "-c", f'shift; exec {" ".join(MAKE)} serve --old-file=export OPTIONS="$*"', "-"]
    with Server(None, "--gateway-port=0", command=command, cwd=folder) as running:
        assert run_make("smoke", f"URL={running.grpc}").count("ok    ") == 5
        with http_client(running.gateway) as web:
            assert "<html" in web.get("/").text
    assert "error: " in run_make("smoke", f"URL={running.grpc}", status=2)


@pytest.mark.slow
def test_the_tools_targets_start_their_programs():
    """tests/tools has the programs do their work."""
    assert "stages" in run_make("gpu-check", "OPTIONS=--list-parts")
    assert "--engine" in run_make("gpu-budget", "OPTIONS=--help")


@pytest.mark.slow
def test_make_pocket_trains_every_network_and_writes_a_checkpoint(tmp_path):
    """Noise stands in for the speech that Piper would make."""
    folder = workspace(tmp_path)
    (folder / "pocket").unlink()
    shutil.copytree(CHECKOUT / "pocket", folder / "pocket", ignore=shutil.ignore_patterns("checkpoint"))
    (folder / "pytorch_optimizer.py").write_text(STAND_IN_OPTIMIZER)
    sound = noise(60).astype(np.float32)
    clips = dict.fromkeys(WORDS, sound[: 6 * CODE_SAMPLES]) | {"PASSAGE": sound, "REFERENCE": sound[:44100]}
    (state := folder / "build/pocket").mkdir()
    np.savez(state / "speech.npz", **{f"{voice} {name}": clips[name] for voice in VOICES for name in clips})

    output = run_make("pocket", "OPTIONS=--steps 2", folder=folder, env=os.environ | {"PYTHONPATH": "."})

    assert output.count(" 2/2, ") == 5
    written = Checkpoint(locate.from_directory(folder / "pocket/checkpoint"))
    assert written.gpt_size.codes == Corpus(state / "speech.npz").stop_code + 1
    assert len(list(state.glob("sources/*.wav"))) > 10
