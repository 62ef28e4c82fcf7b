"""A segment is cut into a stream's chunks, which cover it once and join exactly."""

import time

import numpy as np
import pytest

from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.timing import frame_count
from indextts_runtime.acoustic.vocoder import Vocoder
from indextts_runtime.errors import InvalidInput
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.pipeline import chunking, cuts
from indextts_runtime.pipeline.capacity import Capacity
from indextts_runtime.pipeline.listener import Listener
from testkit.conformance.kit import TINY, error, load_cases


class LocalSegment:
    """The stages in this process. It notes the mel that each piece was made from."""

    def __init__(self, repository, case, repeats, steps):
        self.s2mel, self.vocoder, self.flow = (
            S2Mel(repository),
            Vocoder(repository),
            FlowParams(diffusion_steps=steps),
        )
        recorded, self.mels = case.recorded, []
        self.codes = np.tile(recorded["seg0.codes"], repeats).astype(np.int32)
        self.latents = np.tile(recorded.get("seg0.latents", np.zeros((1, 0), np.float32)), (repeats, 1))
        self.voice = {
            "prompt_mel": recorded["ref_mel"].T,
            **{k: recorded[k] for k in ("prompt_condition", "style")},
        }
        self.spec, self.has_context = repository.manifest.s2mel, True

    def decode(self, at_least):
        self.finish_reason = "stop" if at_least > len(self.codes) else ""
        return min(at_least, len(self.codes))

    def mel(self, codes, frames, first, spoken):
        spoken = spoken if self.has_context else spoken[:0]
        return self.s2mel.solve(
            MelRequest(
                self.codes[:codes], self.latents[:codes], self.voice, self.flow, 0, frames, first, spoken
            )
        )

    def audio(self, mel, first, end):
        self.mels.append(mel[first:end])
        return self.vocoder.render(mel, first, end)

    def stream(self):
        self.mels = []
        audio = [piece.audio for piece in chunking.Chunker(self.spec, 1, cuts.Doubling(400)).pieces(self)]
        return np.concatenate(self.mels), np.concatenate(audio)


@pytest.mark.parametrize(("name", "repeats"), [("tiny-2.5", 3), ("tiny-2.0", 6)])
def test_chunks_join_exactly_and_context_brings_them_nearer_the_whole(repository, name, repeats):
    segment = LocalSegment(repository(name), load_cases(name)["plain"], repeats, steps=6)
    whole = segment.s2mel.render(segment.codes, segment.latents, segment.voice, segment.flow, 0)
    mel, audio = segment.stream()
    assert len(segment.mels) >= 3
    joins = np.abs(audio - segment.vocoder.render(mel)).max()

    segment.has_context, segment.audio = (
        False,
        lambda mel, first, end: segment.mels.append(mel[first:end]) or mel[:0, 0],
    )
    with_context, without = error(mel, whole), error(segment.stream()[0], whole)
    print(f"joins {joins:.1e}; mel error {with_context:.3f}, and {without:.3f} with no context")
    assert joins < 1e-4 and with_context < 0.9 * without


class CountingSegment:
    """Each frame holds its own number. The talker runs ahead by chance."""

    def __init__(self, codes, receptive_field, random):
        self.codes, self.receptive_field, self.random = codes, receptive_field, random
        self.decoded, self.rendered = 0, []

    def decode(self, at_least):
        self.decoded = max(self.decoded, at_least + self.random.integers(0, 50))
        self.finish_reason = "stop" if self.decoded > self.codes else ""
        return min(self.decoded, self.codes)

    def mel(self, codes, frames, first, spoken):
        assert codes <= self.codes and first < frames
        self.rendered.append((codes, frames, first))
        assert spoken[:, 0].tolist() == list(range(first - len(spoken), first))
        return np.arange(first, frames, dtype=np.float32)[:, None].repeat(80, axis=1)

    def audio(self, mel, first, end):
        assert first < end and (first == self.receptive_field or mel[0, 0] == 0)
        return mel[first:end, 0]


def test_any_segment_is_covered_once_in_chunks_that_do_not_depend_on_the_talkers_lead(repository):
    random = np.random.default_rng(0)
    for attempt in range(300):
        spec = repository(TINY[attempt % 2]).manifest.s2mel
        codes, factor, first_ms = (
            random.integers(0, random.choice([60, 1815])),
            random.uniform(0.5, 2),
            random.choice([50, 400, 9000]),
        )
        runs = [
            list(
                chunking.Chunker(spec, factor, cuts.Doubling(first_ms)).pieces(
                    CountingSegment(codes, spec.vocoder_reach, random)
                )
            )
            for _ in range(2)
        ]
        frames = np.concatenate([piece.audio for piece in runs[0]])
        assert frames.tolist() == list(range(frame_count(codes * spec.frames_per_code, factor)))
        assert [(len(p.audio), p.codes) for p in runs[0]] == [(len(p.audio), p.codes) for p in runs[1]]
        assert sorted(reached := [piece.codes for piece in runs[0]]) == reached and reached[-1] == codes


def test_the_cuts_of_any_paced_stream_repeat_its_very_calls(repository):
    random = np.random.default_rng(1)
    lengths = set()
    for attempt in range(200):
        spec, factor = repository(TINY[attempt % 2]).manifest.s2mel, random.uniform(0.5, 2)
        counts = random.integers(0, random.choice([60, 600]), 3)
        listener, capacity = Listener("", False, True, 0, waited_seconds=random.choice([0, 1])), Capacity()

        def stream(chosen, spec=spec, factor=factor, counts=counts, listener=listener, capacity=capacity):
            chunker, segments, made = chunking.Chunker(spec, factor, chosen), [], []
            for count in counts:
                segments.append(CountingSegment(count, spec.vocoder_reach, random))
                made.append([])
                for piece in chunker.pieces(segments[-1]):
                    made[-1] += [piece.cut] if piece.cut else []
                    listener.playback_ends = time.monotonic() + random.choice([0, 0.3, 3])
                    capacity.speed = random.choice([0.5, 3, 40])
            return made, [segment.rendered for segment in segments]

        capacity.speed = 5
        made, calls = stream(cuts.Paced(random.choice([50, 400, 60_000]), listener, capacity, 430))
        assert stream(cuts.Listed(cuts.listed(made))) == (made, calls)
        lengths.update(*made)
    assert len(lengths) > 20


@pytest.mark.parametrize(
    ("speed", "render_seconds", "least", "most"), [(20, 0.045, 4, 8), (4, 0.15, 0.8, 1.3), (0.1, 9, 0.8, 1.1)]
)
def test_the_second_chunk_is_as_long_as_the_device_can_make_in_time(
    monkeypatch, speed, render_seconds, least, most
):
    monkeypatch.setattr(time, "monotonic", lambda: 1000.0)
    capacity = Capacity()
    capacity.speed = speed
    listener = Listener("", False, True, 0)
    paced = cuts.Paced(400, listener, capacity, 430)
    assert paced.next(0) == cuts.Cut(35)
    listener.playback_ends = time.monotonic() + 0.41
    paced.note(cuts.Timing(35, 96, render_seconds, render_seconds / 150), ends_segment=False)
    cut = paced.next(0)
    assert least <= (cut.frames + cut.slack) / cuts.FRAME_RATE <= most


@pytest.mark.parametrize("text", ["fast", "35,", "35;;40", "1", "-35", "99999", "٣٥"])
def test_cuts_that_no_stream_gave_are_refused(text):
    with pytest.raises(InvalidInput, match="cuts must"):
        cuts.Listed(text)
