"""TensorRT's optimisation profiles take all that the stages send, and little more. The card is a double."""

import math
from dataclasses import replace

import numpy as np
import pytest

from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.errors import InvalidInput
from indextts_runtime.settings import Settings
from indextts_runtime.talker.decoder import Decoder
from testkit.doubles import libraries
from testkit.doubles.gpu_processes import LONGEST_PROMPT, gpu_process, mel_request, serve, zeros

cards = pytest.mark.parametrize("card", [8, 24])


@pytest.fixture
def built(monkeypatch):
    """The facts from which each graph's plan was last built."""
    found = {}

    class Noting(libraries.CudaEngine):
        def __init__(self, cuda, network, spec):
            found[network.graph.name] = spec
            super().__init__(cuda, network, spec)

    monkeypatch.setattr(libraries, "CudaEngine", Noting)
    return found


def largest(spec, *axes):
    return max(math.prod(profile[axis][2] for axis in axes) for profile in spec.limits)


class ShapesOnly:
    """A repository whose engines only note their inputs' shapes, so that many batches take a moment."""

    replays = False

    def __init__(self, repository):
        self.manifest, self.memory_plan, self.sent = repository.manifest, repository.memory_plan, []
        self.device, self.is_gpu, self.captures_at_start = self, repository.device.is_gpu, True

    def load(self, graph):
        return self

    def zeros(self, shape, precision=None):
        """Every element is the same one, so it takes no memory."""
        return np.lib.stride_tricks.as_strided(zeros(1), shape, [0] * len(shape))

    def to_host(self, buffer):
        return buffer

    def run(self, inputs, replay, release_memory):
        self.sent.append({name: value.shape for name, value in inputs.items()})
        rows, frames, _ = inputs["mel"].shape
        return {"audio": self.zeros((rows, frames * 256))}


def assert_profiles_fit(spec, sent, *axes):
    assert [shapes for shapes in sent if spec.profile_for(shapes) is None] == []
    assert {shapes["mel"][0] for shapes in sent} == set(range(1, 9))
    most = max(shapes["mel"][0] * shapes.get("context", shapes["mel"])[-2] for shapes in sent)
    assert largest(spec, *axes) <= 2 * most


@cards
def test_the_vocoder_s_profiles_fit_its_batches(tmp_path, built, card):
    with gpu_process(tmp_path, "bigvgan", "tensorrt", card) as (_, repository):
        repository.load("bigvgan")
        noting = ShapesOnly(repository)
    random, vocoder = np.random.default_rng(card), Vocoder(noting)
    for longest in [*range(1, 530), 1024, 3000]:
        lengths = random.integers(longest * 3 // 4, longest, random.integers(1, 12), endpoint=True).clip(1)
        firsts = random.integers(0, lengths) * (longest % 3 == 0)
        serve(
            vocoder,
            [[VocoderRequest(zeros(n, 80), first, n) for n, first in zip(lengths, firsts, strict=True)]],
        )
    assert_profiles_fit(built["bigvgan"], noting.sent, "requests", "frames")


@cards
def test_the_flow_s_profiles_fit_its_batches(tmp_path, built, card):
    with gpu_process(tmp_path, "s2mel", "tensorrt", card) as (_, repository):
        stage, sent = S2Mel(repository), []
    random, manifest = np.random.default_rng(card), repository.manifest
    shortest, longest = (mel_request(manifest, frames, 1) for frames in (86, LONGEST_PROMPT))
    batches = [[replace(longest, frames=5208 if card == 8 else 12488)], [replace(shortest, frames=6414)]]
    for total in range(87, 2200):
        prompt = int(random.choice([86, random.integers(86, min(total, LONGEST_PROMPT + 1))]))
        voice = {"prompt_mel": np.empty((prompt, 0))}
        waiting = [
            replace(shortest, voice=voice, frames=total - prompt) for _ in range(random.integers(1, 12))
        ]
        batches.append(stage.choose(waiting))
    for batch in batches:
        rows, _, length, frames, _ = stage.batching.shape(batch)
        inputs = {"mel": (rows, frames, 80), "context": (rows, 2, length, 512), "weights": (rows, 2)}
        sent.append(inputs | {"modulation": (rows, 36, 1024), "padding": (rows,)})
    assert_profiles_fit(built["flow_step"], sent, "requests", "total_frames")


@pytest.mark.parametrize(("card", "setting"), [(8, 1), (8, 32), (12, 32), (24, 32)])
def test_the_decoder_s_profile_follows_its_slots(tmp_path, built, card, setting):
    with gpu_process(tmp_path, "gpt_decoder", "tensorrt", card, max_sequences=setting) as (_, repository):
        slots = Decoder(repository).slots  # It captures every bucket of batch and length.
    assert slots <= largest(built["gpt"], "sequences") < 1.5 * slots
    steps = replace(built["gpt"], limits=built["gpt"].limits[:-2])
    assert largest(steps, "sequences", "capacity") <= 4 * repository.memory_plan.cache.positions


def test_the_least_memory_still_admits_the_checks_at_first_start(tmp_path, built):
    with gpu_process(tmp_path, "", "tensorrt", 8, max_sequences=1, device_memory_mb=7600) as (_, repository):
        for graph in ("gpt", "flow_step", "bigvgan"):
            repository.load(graph)
    for sequences, rows in [(1, 9), (1, 160), (1, 1)]:
        shapes = {
            "rows": (sequences, rows, 1280),
            "lengths": (sequences,),
            "span": (160 if rows == 1 else 2,),
        }
        assert built["gpt"].profile_for(shapes) is not None
    for rows, frames, total in [(1, 6, 92), (3, 1, 102), (3, 150, 400), (2, 150, 400)]:
        shapes = {"mel": (rows, frames, 80), "context": (rows, 2, total, 512), "weights": (rows, 2)}
        assert (
            built["flow_step"].profile_for(shapes | {"modulation": (rows, 36, 1024), "padding": (rows,)})
            is not None
        )
        assert built["bigvgan"].profile_for({"mel": (rows, frames, 80)}) is not None


def test_a_small_change_of_settings_rebuilds_nothing(tmp_path, built):
    def limits(**settings):
        part = replace(repository, settings=Settings(**settings))
        for graph in part.manifest.graphs:
            part.load(graph)
        return part.memory_plan.cache.positions, {graph: spec.limits for graph, spec in built.items()}

    with gpu_process(tmp_path, "", "tensorrt") as (_, repository):
        (positions, before), (more, after) = limits(), limits(kv_cache_mb=5500, device_memory_mb=20000)
        _, fewer = limits(max_sequences=4)
    assert positions < more and before == after
    assert [graph for graph in before if before[graph] != fewer[graph]] == ["gpt"]


def test_a_shape_that_no_profile_takes_is_refused_with_the_limits(tmp_path):
    with gpu_process(tmp_path, "bigvgan", "tensorrt", 8) as (_, repository):
        wanted = r"'bigvgan' cannot run with requests 2, frames 2000.*requests 2 to 3, frames 1 to 256"
        with pytest.raises(InvalidInput, match=wanted):
            repository.load("bigvgan").run({"mel": zeros(2, 2000, 80)})
