"""The faster presets: how far they stray from the recordings, and what they keep of the contract."""

from dataclasses import replace

import numpy as np
import pytest

from indextts_export.errors import ExportError
from indextts_export.graphs.target import Target
from indextts_export.target_choice import choose_target
from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.inputs.params import FlowParams
from testkit.conformance.kit import clip, error, load_cases
from testkit.conformance.stages import Run, Stages
from testkit.servers import Server, Speech
from tests.support.tiers import slow

# Relative L2, chained from the WAV file with the recorded codes forced. A fault gives 0.5 or more.
LIMITS = {"int8": 0.05, "fast": 0.15, "fastest": 0.15}
# `fastest` has all that the other two have, so `make test` exports only that.
EXPORTS = [
    *(("tiny-2.5", preset) if preset == "fastest" else slow("tiny-2.5", preset) for preset in LIMITS),
    *(slow("tiny-2.0", preset) for preset in LIMITS),
    *(pytest.param("full-2.5", preset, marks=pytest.mark.full_presets) for preset in LIMITS),
]


@pytest.mark.parametrize(("name", "preset"), EXPORTS)
def test_a_preset_stays_near_the_recordings(repository, name, preset):
    stages, worst = Stages(repository(name, "onnxruntime", "float32", preset)), {}
    stages.noting = True
    for case in load_cases(name).values():
        for array, value in Run(stages, case, alone=False).measure().items():
            kind = array.split(".")[-1]
            worst[kind] = max(value, worst.get(kind, 0))

    print(*(f"{kind} {worst[kind]:.1e}" for kind in ("logits", "mel", "waveform")), sep="  ")
    assert 1e-3 < worst["logits"] < LIMITS["int8"]
    assert worst["mel"] < LIMITS[preset] and worst["waveform"] < LIMITS[preset]


def test_fast_reuses_the_guidance_for_three_more_steps(repository):
    exact, (steps, every) = repository("tiny-2.5"), Target(preset="fast").solver
    solver = replace(exact.manifest.s2mel, steps=steps, guide_every=every)
    stages = Stages(replace(exact, manifest=replace(exact.manifest, s2mel=solver)))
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
def test_fast_is_served_with_eleven_steps_unless_a_request_says_otherwise(exported):
    request = {"text": "Good day.", "ref_audio": clip("voice_a"), "max_mel_tokens": 30, "seed": 1}
    with Server(exported("tiny-2.5", preset="fast")) as running:
        usual, eleven, more = (
            running.speak(**request, **steps) for steps in ({}, *({"diffusion_steps": n} for n in (11, 25)))
        )
        streamed = Speech.join(running.stream(**request))
    np.testing.assert_array_equal(usual.audio, eleven.audio)
    assert 0 < error(usual.audio, more.audio) < LIMITS["fast"]
    assert streamed.codes.tolist() == usual.codes.tolist() and len(streamed.audio) == len(usual.audio)


@pytest.mark.slow
def test_a_loud_neighbour_does_not_change_how_a_row_is_rounded(repository):
    step, random = repository("tiny-2.5", "onnxruntime", "float32", "int8"), np.random.default_rng(0)
    width = step.manifest.graphs["flow_step"].inputs["context"][-1]
    shapes = {"mel": (2, 9, 80), "context": (2, 2, 99, width), "time": (2,), "weights": (2, 2)}
    inputs = {name: random.random(shape, np.float32) for name, shape in shapes.items()}
    inputs["padding"], engine = np.int32([0, 0]), step.load("flow_step")
    quiet = engine.run(inputs)["next_mel"][0]
    inputs["context"][1] *= 1000
    np.testing.assert_array_equal(engine.run(inputs)["next_mel"][0], quiet)


@pytest.mark.parametrize(
    "target",
    [("torch", "float32", "cpu"), ("tensorrt", "float16", "auto"), ("onnxruntime", "float32", "cuda")],
)
def test_int8_is_for_a_cpu_and_elsewhere_fast_only_takes_fewer_steps(target):
    with pytest.raises(ExportError, match="--preset int8 is for --engine onnxruntime"):
        choose_target(*target, "int8")
    fast = choose_target(*target, "fast")
    assert not fast.is_int8 and fast.solver == (11, 4)
