"""The scheduler's policy, with a decoder that only counts."""

import time
from collections import Counter, deque

import numpy as np

from indextts_runtime.errors import Cancelled
from indextts_runtime.hosting.priority import Priority
from indextts_runtime.inputs.params import SamplingParams
from indextts_runtime.talker.scheduler import Scheduler, SequenceGroup
from indextts_runtime.talker.sequences import DecoderOutput, Prompt, SequenceOutput


class CountingDecoder:
    """Gives each sequence one code a call, until `max_mel_tokens`. It refuses a prompt of none."""

    def __init__(self, slots):
        self.slots, self.left, self.batches, self.broken = slots, {}, [], False
        self.widths = {}

    def prefill(self, sequence, prompt):
        self.widths[sequence] = prompt.sampling.num_beams
        assert self.release([]).free_slots >= self.widths[sequence]
        if not prompt.sampling.max_mel_tokens:
            raise ValueError("bad prompt")
        self.left[sequence] = prompt.sampling.max_mel_tokens
        return self.step([sequence])

    def decode(self, sequences, steps):
        if self.broken:
            raise RuntimeError("engine failed")
        self.batches.append(len(sequences))
        self.steps_asked = steps
        return self.step(sequences)

    def release(self, sequences):
        self.left = {sequence: left for sequence, left in self.left.items() if sequence not in sequences}
        return DecoderOutput([], self.slots - sum(map(self.widths.get, self.left)))

    def step(self, sequences):
        for sequence in sequences:
            self.left[sequence] -= 1
        progress = [SequenceOutput(s, np.zeros(1), None, "" if self.left[s] else "length") for s in sequences]
        return DecoderOutput(progress, self.release([s for s in sequences if not self.left[s]]).free_slots)


class Harness:
    def __init__(self, slots, **options):
        self.decoder = CountingDecoder(slots)
        self.scheduler = Scheduler(self.decoder, **options)
        self.segments, self.ends = [], []

    def submit(self, name, *lengths, beams=1):
        prompts = deque(
            Prompt(None, None, None, 0, k, SamplingParams(max_mel_tokens=n, num_beams=beams))
            for k, n in enumerate(lengths)
        )

        codes = Counter()

        def on_progress(segment, progress):
            codes[segment] += len(progress.codes)
            if progress.finish_reason:
                self.segments.append((name, segment, codes[segment]))

        job = SequenceGroup(name, prompts, on_progress, lambda error: self.ends.append((name, type(error))))
        self.scheduler.submit(job)
        return job

    def finish(self):
        while self.scheduler.turn():
            pass
        assert not self.decoder.left
        return self.ends


def test_a_late_job_joins_the_batch_and_leaves_it_first():
    harness = Harness(slots=4)
    harness.submit("long", 8)
    harness.scheduler.turn()
    harness.submit("short", 3)
    harness.finish()
    assert harness.segments == [("short", 0, 3), ("long", 0, 8)]
    assert harness.decoder.batches == [1, 2, 2, 1, 1, 1, 1]


def test_a_long_text_decodes_its_segments_together_but_leaves_a_slot():
    harness = Harness(slots=4)
    harness.submit("book", *[50] * 10)
    harness.scheduler.turn()
    harness.submit("word", 2)
    harness.finish()
    assert harness.decoder.batches[:3] == [3, 4, 3]
    assert harness.segments == [("word", 0, 2), *(("book", k, 50) for k in range(10))]


def test_one_slot_serves_everyone():
    harness = Harness(slots=1)
    harness.submit("a", 2, 1)
    harness.submit("b", 3)
    assert harness.finish() == [("a", type(None)), ("b", type(None))]


def test_a_dropped_or_bad_job_frees_its_slots_and_spares_the_others():
    harness = Harness(slots=8)
    harness.submit("dropped", 9, 9)
    harness.submit("bad", 9, 0)
    harness.submit("good", 9)
    harness.scheduler.turn()
    harness.scheduler.drop("dropped")
    assert harness.finish() == [("bad", ValueError), ("dropped", Cancelled), ("good", type(None))]


def test_a_failed_step_ends_its_jobs_and_later_ones_run():
    harness = Harness(slots=2)
    harness.decoder.broken = True
    harness.submit("unlucky", 5)
    harness.finish()
    harness.decoder.broken = False
    harness.submit("later", 5)
    assert harness.finish() == [("unlucky", RuntimeError), ("later", type(None))]


def test_a_job_that_waits_for_several_slots_is_not_passed_by_narrow_ones():
    harness = Harness(slots=4)
    for name, length, beams in [("a", 3, 1), ("b", 6, 1), ("wide", 2, 4), ("c", 2, 1)]:
        harness.submit(name, length, beams=beams)
    assert [name for name, _ in harness.finish()] == ["a", "b", "wide", "c"]


def test_a_held_job_takes_no_step_of_its_own_and_starts_nothing_past_its_last_segment():
    harness = Harness(slots=4)
    held = harness.submit("held", 6, 2)
    held.is_held, held.last_segment = True, 0
    assert not harness.scheduler.turn() and harness.decoder.batches == []

    harness.submit("other", 3)
    while harness.scheduler.turn():
        pass
    assert harness.decoder.batches == [2, 2]

    held.is_held, held.last_segment = False, 1
    assert harness.finish() == [("other", type(None)), ("held", type(None))]


def listener(harness, name, length, lead):
    group = harness.submit(name, length)
    group.priority = Priority(time.monotonic() + lead, is_live=True)
    return group


def test_free_slots_go_to_listeners_by_their_deadlines_and_then_to_each_caller_in_turn():
    harness = Harness(slots=1)
    for name in ("batch.1", "batch.2"):
        harness.submit(name, 2)
    listener(harness, "relaxed", 2, lead=3)
    listener(harness, "pressed", 2, lead=0.1)
    assert [name for name, _ in harness.finish()] == ["pressed", "relaxed", "batch.1", "batch.2"]

    harness = Harness(slots=8)
    for number in range(20):
        harness.submit(f"batch.{number}", 50)
    harness.scheduler.turn()
    harness.submit("short", 2)
    assert harness.finish()[0][0] == "short"


def test_few_ride_along_with_a_listener_and_a_call_ends_when_it_has_its_codes():
    harness = Harness(slots=32, most_riders=3)
    for number in range(20):
        harness.submit(f"batch.{number}", 50)
    listener(harness, "listener", 40, lead=0.1).codes_wanted = 2
    for _ in range(3):
        harness.scheduler.turn()
    assert harness.decoder.batches == [4, 4, 4] and harness.decoder.steps_asked <= 2


def test_a_live_stream_has_the_first_claim_to_memory_and_a_caller_s_later_sequences_the_last():
    harness = Harness(slots=8)
    harness.submit("book.1", 50, 51)
    harness.submit("book.2", 52)
    harness.scheduler.turn()
    harness.submit("word", 53)
    listener(harness, "listener", 54, lead=3)
    named, decode = [], harness.decoder.decode
    harness.decoder.decode = lambda sequences, steps: named.extend(sequences) or decode(sequences, steps)
    harness.scheduler.turn()
    # Those of the book have had one step more.
    assert [harness.decoder.left[sequence] for sequence in named] == [52, 47, 51, 49, 48]
