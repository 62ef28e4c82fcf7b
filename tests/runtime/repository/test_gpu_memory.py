"""Each GPU process starts, and serves its largest work, within its share of a card. The card is a double."""

import math
import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from indextts_export.companions.chatterbox import MAX_TOKENS
from indextts_export.companions.personaplex import MAX_FRAMES
from indextts_runtime.acoustic import flow_batching
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.timing import most_frames
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.companions.depformer import STREAMS, Depformer, Frame
from indextts_runtime.companions.flow_encoder import Utterance
from indextts_runtime.errors import InvalidInput, SetupError
from indextts_runtime.models.chatterbox_flow_encoder import FlowEncoderModel
from indextts_runtime.repository.memory_plan import LARGE, LEAST, SMALL, plan_memory
from indextts_runtime.repository.parts import open_parts
from indextts_runtime.settings import MEBIBYTE, Settings
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.voices.encoders import ConditioningEncoders
from testkit.doubles import full_size, libraries
from testkit.doubles.cuda import Cuda
from testkit.doubles.gpu_processes import (
    CARDS,
    LONGEST_PROMPT,
    clip,
    gpu_process,
    least_memory_mb,
    mel_request,
    on_new_thread,
    prompt,
    serve,
    zeros,
)
from tests.support.tiers import slow

pytestmark = pytest.mark.heavy
WIDE = ["emotion_encoder", "gpt", "flow_step", "bigvgan"]


def longest_segment(manifest):
    return most_frames(
        manifest.talker.max_codes * manifest.s2mel.frames_per_code, manifest.limits.max_duration_factor
    )


def encode_clips(repository):
    encoders = ConditioningEncoders(repository)
    for frames in (250, 750, 49, 600, 750):
        assert len(encoders.encode(clip(frames), emotion_only=False)["prompt_condition"]) > frames


def fill_the_cache(repository):
    decoder, manifest = Decoder(repository), repository.manifest
    for number in range(decoder.slots):
        decoder.prefill(number, prompt(manifest, manifest.text.max_tokens + 2 - 50 * (number % 3)))
        report = decoder.decode([number], 1)
    assert report.free_slots == 0
    decoder.release([0, 1, 2])
    decoder.prefill(0, prompt(manifest, manifest.text.max_tokens, num_beams=min(3, decoder.slots)))
    decoder.decode([0], 2)


def solve_mel_requests(repository):
    stage, manifest = S2Mel(repository), repository.manifest
    allowed = repository.memory_plan.workload.flow_row_frames or math.inf
    longest = min(allowed - LONGEST_PROMPT, longest_segment(manifest))
    # Full batches, captured and not, and then segments that overtake one another until no more may begin.
    shapes = [(448, 350, 0.7), (256, 160, 0.7), (640, 900, 0.7), (256, 590, 0), (448, 1150, 0)]
    works = [[mel_request(manifest, *shape[:2], cfg_rate=shape[2]) for _ in range(8)] for shape in shapes]
    lengths = [longest * share // 8 for share in (4, 5, 7, 8)] * 4
    works += [[mel_request(manifest, LONGEST_PROMPT, frames, steps=3)] for frames in lengths]
    assert [len(mel) for mel in serve(stage, works)[-len(lengths) :]] == lengths


def vocode(repository):
    # A mel of less than twice the receptive field cannot be padded, so it runs outside the CUDA graphs.
    shapes = [(8, 63), (8, 70), (1, 3000), (4, 250), (8, 70), (2, 500), (8, 120)]
    works = [[VocoderRequest(zeros(frames, 80), 0, frames) for _ in range(rows)] for rows, frames in shapes]
    assert len(serve(Vocoder(repository), works)[-1]) == 120 * 256


WORK = {
    "conditioning_encoders": encode_clips,
    "gpt_decoder": fill_the_cache,
    "s2mel": solve_mel_requests,
    "bigvgan": vocode,
}
ENCODERS, DECODER, S2MEL, VOCODER = WORK
# Each has a card's GB, and how the repository or the settings differ from the default.
SETUPS = {
    "default": (8, {}),
    "large-card": (24, {}),
    "least": (24, {"workload": LEAST}),
    "least-for-small-batches": (24, {"workload": SMALL}),
    "least-for-large-batches": (24, {"workload": LARGE}),
    "2.0-on-8": (8, {"name": "full-2.0"}),
    "2.0-on-12": (12, {"name": "full-2.0"}),
    "fast": (8, {"target": ("float16", "fast")}),
    "fastest": (12, {"target": ("float16", "fastest")}),
    "float32": (12, {"target": ("float32",)}),
    "float32-layers": (12, {"target": ("float16", "exact", WIDE)}),
}
# A setup is tried on the models whose memory it changes, and the engines take turns. Those named `least`
# leave nothing to spare, so a card of any other size only has more room.
CASES = [
    ("default", ENCODERS, "torch"),
    ("default", DECODER, "tensorrt"),
    ("default", VOCODER, "tensorrt"),
    slow("default", S2MEL, "torch"),
    slow("large-card", DECODER, "torch"),
    slow("least", ENCODERS, "tensorrt"),
    slow("least", DECODER, "torch"),
    slow("least", S2MEL, "tensorrt"),
    slow("least", VOCODER, "torch"),
    slow("least", DECODER, "tensorrt"),
    slow("least", S2MEL, "torch"),
    slow("least", VOCODER, "tensorrt"),
    slow("least-for-small-batches", S2MEL, "tensorrt"),
    slow("least-for-small-batches", VOCODER, "torch"),
    slow("least-for-large-batches", DECODER, "tensorrt"),
    slow("least-for-large-batches", S2MEL, "torch"),
    slow("least-for-large-batches", VOCODER, "torch"),
    slow("least-for-large-batches", VOCODER, "tensorrt"),
    slow("2.0-on-8", ENCODERS, "torch"),
    slow("2.0-on-8", S2MEL, "torch"),
    slow("2.0-on-12", DECODER, "tensorrt"),
    slow("fast", DECODER, "torch"),
    slow("fast", S2MEL, "tensorrt"),
    slow("fastest", S2MEL, "torch"),
    slow("float32", ENCODERS, "torch"),
    slow("float32", DECODER, "tensorrt"),
    slow("float32", VOCODER, "tensorrt"),
    slow("float32-layers", ENCODERS, "tensorrt"),
    slow("float32-layers", DECODER, "torch"),
    slow("float32-layers", S2MEL, "tensorrt"),
]
engines = pytest.mark.parametrize("engine", ["torch", "tensorrt"])


def with_least_memory(part):
    with pytest.raises(SetupError) as refusal:
        plan_memory(part.manifest, part.settings, gpu_bytes=1)
    least = int(re.search(r"needs (\d+) MB", str(refusal.value))[1])
    return replace(part, settings=replace(part.settings, device_memory_mb=least))


@pytest.mark.parametrize(("setup", "model", "engine"), CASES)
def test_a_process_keeps_to_its_share(tmp_path, monkeypatch, setup, model, engine):
    card, options = SETUPS[setup]
    if "name" in options or "target" in options:  # Another network is slow to measure at every bucket.
        monkeypatch.setattr(flow_batching, "FRAME_BUCKETS", [64, 384, 640, 1792])
    if workload := options.get("workload"):
        options = {"device_memory_mb": least_memory_mb(tmp_path, engine, workload)}
    with gpu_process(tmp_path, model, engine, card, **options) as (cuda, repository):
        WORK[model](repository)
    allocator, weights = cuda.allocators[0], repository.memory_plan.weight_bytes[model] * (engine == "torch")
    print(f"{(allocator.peak - weights) // MEBIBYTE} of {(allocator.limit - weights) // MEBIBYTE} MiB")
    # A batch that finds no memory is tried again row by row, so success alone does not show this.
    assert allocator.refusals == 0 and allocator.limit < cuda.card_bytes


@pytest.mark.parametrize(("engine", "sequences"), [("torch", 12), ("tensorrt", 6)])
def test_a_card_of_8_gb_decodes_many_standard_sequences_at_once_or_three_beams(tmp_path, engine, sequences):
    with gpu_process(tmp_path, DECODER, engine, 8) as (cuda, repository):
        decoder, manifest = Decoder(repository), repository.manifest
        for numbers, beams in [(range(sequences), 1), ([sequences], 3)]:
            for number in numbers:  # This is as long as a standard sequence at its end.
                decoder.prefill(number, prompt(manifest, 157, num_beams=beams))
            decoder.decode(list(numbers), 8)
            assert len(decoder.cache.rows) == len(numbers) * beams and not decoder.waiting_slots
            decoder.release(list(numbers))
    assert cuda.allocators[0].refusals == 0


def test_the_aligner_fits_a_card_of_8_gb_beside_four_sequences(tmp_path):
    full_size.write_repository(tmp_path, "full-2.5", "torch")
    networks = full_size.write_aligner(tmp_path, "torch")
    with Cuda(CARDS[8]).installed() as cuda, libraries.installed(cuda, networks):
        indextts, aligner = open_parts(tmp_path, Settings(fusion="off"), "aligner")
        whisper, limits = aligner.load("whisper"), aligner.spec("whisper").limits[0]
        inputs = {
            name: np.zeros(
                [limits[n][2] if isinstance(n, str) else n for n in shape], "f" if name == "mel" else "i"
            )
            for name, shape in aligner.spec("whisper").inputs.items()
        }
        assert whisper.run(inputs)["scores"].shape == (1, 448)
        assert indextts.memory_plan.cache.slots >= 4 and cuda.allocators[0].refusals == 0


@pytest.mark.slow
@engines
def test_the_flow_encoder_keeps_to_its_working_memory(tmp_path, engine):
    with gpu_process(tmp_path, "chatterbox_flow_encoder", engine, name="flow_encoder") as (cuda, part):
        model = FlowEncoderModel(SimpleNamespace(optional_part=with_least_memory(part)))
        for lengths in ([512] * 8, [1500], [MAX_TOKENS], [400] * 8):
            assert model.run([Utterance(np.zeros(length, np.int32), zeros(192)) for length in lengths])
    assert cuda.allocators[0].refusals == 0


@pytest.mark.slow
@engines
def test_the_depformer_keeps_to_its_working_memory(tmp_path, engine):
    with gpu_process(tmp_path, "personaplex_depformer", engine, name="depformer_full") as (cuda, part):
        depformer, none = Depformer(with_least_memory(part)), np.zeros(STREAMS, np.int32)
        hidden = zeros(depformer.hidden_width)
        frames = [Frame(0, hidden, none, none > 0, 1, 1, zeros(STREAMS), True) for _ in range(MAX_FRAMES)]
        assert len(on_new_thread(depformer.run, frames)) == MAX_FRAMES
    assert cuda.allocators[0].refusals == 0


def test_a_segment_too_long_for_a_small_card_is_refused_with_advice(tmp_path):
    with gpu_process(tmp_path, "s2mel", "tensorrt", 8) as (_, repository):
        too_long = mel_request(repository.manifest, LONGEST_PROMPT, longest_segment(repository.manifest))
        with pytest.raises(InvalidInput, match=r"last 160.0 s together.*allows 75.5 s.*--device-memory-mb"):
            S2Mel(repository).solve(too_long)


def test_a_beam_search_keeps_its_own_latents_and_not_the_whole_batch(tmp_path):
    with gpu_process(tmp_path, "gpt_decoder", "tensorrt", name="full-2.0") as (cuda, repository):
        decoder, manifest = Decoder(repository), repository.manifest
        for number in range(8):
            decoder.prefill(number, prompt(manifest, 5, num_beams=2 if number == 0 else 1))
        decoder.decode(list(range(8)), 1)
        before = cuda.bytes_in_use
        decoder.decode(list(range(8)), 5)
        assert 0 < cuda.bytes_in_use - before <= 5 * 2 * 4 * manifest.talker.width
