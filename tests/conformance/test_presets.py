"""The faster presets: how far they stray from the recordings, and what they keep of the contract."""

import io
import re
from contextlib import redirect_stdout
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from indextts_cli.main import main
from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_export.target_choice import choose_target
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings
from testkit import exports
from testkit.conformance.kit import clip, error, load_cases
from testkit.conformance.stages import Run, Stages
from testkit.servers import Server, Speech
from tests.support.single_graphs import with_specs

# Relative L2, chained from the WAV file with the recorded codes forced. A fault gives 0.5 or more.
LIMITS = {"int8": 0.05, "fast": 0.15, "fastest": 0.15}


@pytest.fixture(scope="module")
def fast(checkpoint, tmp_path_factory):
    """Has the command export IndexTTS-2 with `fast`, and gives the repository and what was printed."""
    root = tmp_path_factory.mktemp("fast") / "repository"
    arguments = ["export", f"--checkpoint={checkpoint('tiny-2.0')}", f"--out={root}", "--preset=fast"]
    with (
        mock.patch("sys.argv", ["indextts-triton", *arguments, "--engine=onnxruntime"]),
        exports.keeping_traces(),
        redirect_stdout(io.StringIO()) as printed,
    ):
        main()
    return SimpleNamespace(repository=Repository.open(root, Settings(threads=1)), printed=printed.getvalue())


def with_solver_of(preset, repository):
    steps, every = Target(preset=preset).solver
    return with_specs(
        repository, {}, s2mel=replace(repository.manifest.s2mel, steps=steps, guide_every=every)
    )


def assert_stays_near(repository, cases, preset):
    stages, worst = Stages(repository), {}
    stages.noting = True
    for case in cases:
        for array, value in Run(stages, case, alone=False).measure().items():
            kind = array.split(".")[-1]
            worst[kind] = max(value, worst.get(kind, 0))

    print(*(f"{kind} {worst[kind]:.1e}" for kind in ("logits", "mel", "waveform")), sep="  ")
    assert 1e-3 < worst["logits"] < LIMITS["int8"]
    assert worst["mel"] < LIMITS[preset] and worst["waveform"] < LIMITS[preset]


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["int8", "fast"])
def test_int8_and_fast_stay_near_the_recordings(fast, preset):
    """They have the same graphs, and differ only in their solver."""
    cases = map(load_cases("tiny-2.0").get, ["emotion_audio", "stop_token"])
    assert_stays_near(with_solver_of(preset, fast.repository), cases, preset)


@pytest.mark.slow
def test_fastest_stays_near_the_recordings(repository):
    fastest = repository("tiny-2.5", "onnxruntime", "float32", "fastest")
    assert_stays_near(fastest, load_cases("tiny-2.5").values(), "fastest")


@pytest.mark.full_presets
@pytest.mark.parametrize("preset", LIMITS)
def test_a_preset_stays_near_the_recordings_at_full_size(repository, preset):
    full = repository("full-2.5", "onnxruntime", "float32", preset)
    assert_stays_near(full, load_cases("full-2.5").values(), preset)


@pytest.mark.slow
def test_the_command_prints_the_cost_of_a_preset_and_stores_it(fast):
    cost = fast.repository.manifest.cost
    printed = dict(re.findall(r"(\w+) (\d\.\de-\d+)", fast.printed.partition("End to end")[2]))
    assert printed == {name: f"{figure:.1e}" for name, figure in cost.items()}
    # These are the figures that the recordings of the official code give for this preset.
    assert 0.005 < cost["logits"] < 0.05 and 0.05 < cost["mel"] < 0.15 and 0.05 < cost["waveform"] < 0.15


def test_fast_reuses_the_guidance_for_three_more_steps(repository):
    stages = Stages(with_solver_of("fast", repository("tiny-2.5")))
    stages.noting, random = True, np.random.default_rng(0)
    shapes = {"prompt_mel": (90, 80), "prompt_condition": (90, 42), "style": (22,)}
    voice = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    flow = FlowParams(diffusion_steps=5, cfg_rate=2, seed=4)

    mel = stages.s2mel.solve(
        MelRequest(np.int32([1, 2, 3]), np.zeros((3, 0), np.float32), voice, flow, 0, 10)
    )

    first, (second,), (third,), (fourth,), last = (step["velocity"] for step in stages.seen["flow_step"])
    moved = first[0] + second + third + fourth + last[0] + 2 * (4 * (first[0] - first[1]) + last[0] - last[1])
    assert error(mel, np.random.RandomState([4, 0]).standard_normal((10, 80)) + moved / 5) < 1e-6


@pytest.mark.slow
def test_fast_is_served_with_eleven_steps_unless_a_request_says_otherwise(fast):
    request = {"text": "Good day.", "ref_audio": clip("voice_a"), "max_mel_tokens": 30, "seed": 1}
    with Server(fast.repository.root) as running:
        usual, eleven, more = (
            running.speak(**request, **steps) for steps in ({}, *({"diffusion_steps": n} for n in (11, 25)))
        )
        streamed = Speech.join(running.stream(**request))
    np.testing.assert_array_equal(usual.audio, eleven.audio)
    assert 0 < error(usual.audio, more.audio) < LIMITS["fast"]
    assert streamed.codes.tolist() == usual.codes.tolist() and len(streamed.audio) == len(usual.audio)


@pytest.mark.slow
def test_a_loud_neighbour_does_not_change_how_a_row_is_rounded(fast):
    step, random = fast.repository, np.random.default_rng(0)
    width = step.manifest.graphs["flow_step"].inputs["context"][-1]
    shapes = {"mel": (2, 9, 80), "context": (2, 2, 99, width), "weights": (2, 2)}
    shapes["modulation"] = (2, *step.manifest.graphs["flow_step"].inputs["modulation"][1:])
    inputs = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    inputs["padding"], engine = np.int32([0, 0]), step.load("flow_step")
    quiet = engine.run(inputs)["next_mel"][0]
    inputs["context"][1] *= 1000
    np.testing.assert_array_equal(engine.run(inputs)["next_mel"][0], quiet)


@pytest.mark.parametrize(
    "target",
    [("torch", "float32", "cpu"), ("tensorrt", "float16", "auto"), ("onnxruntime", "float32", "cuda")],
)
def test_where_there_is_no_int8_fast_only_takes_fewer_steps(target):
    with pytest.raises(ExportError, match="--preset int8 is for --engine onnxruntime"):
        choose_target(*target, "int8")
    fast = choose_target(*target, "fast")
    assert not fast.is_int8 and not fast.has_int8_weights and fast.solver == (11, 4)
