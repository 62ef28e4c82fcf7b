"""The scheduler's policy, with a decoder that only counts."""

from collections import deque

import numpy as np

from indextts_runtime.controls import Sampling
from indextts_runtime.errors import Cancelled
from indextts_runtime.scheduler import Job, Scheduler
from indextts_runtime.sequences import Progress, Prompt, Report


class CountingDecoder:
    """Gives each sequence one code a call, until `max_mel_tokens`. It refuses a prompt of none."""

    def __init__(self, slots):
        self.slots, self.left, self.batches, self.broken = slots, {}, [], False

    def start(self, sequence, prompt):
        assert len(self.left) < self.slots
        if not prompt.sampling.max_mel_tokens:
            raise ValueError("bad prompt")
        self.left[sequence] = prompt.sampling.max_mel_tokens
        return self.step([sequence])

    def advance(self, sequences, steps):
        if self.broken:
            raise RuntimeError("engine failed")
        self.batches.append(len(sequences))
        return self.step(sequences)

    def release(self, sequences):
        self.left = {sequence: left for sequence, left in self.left.items() if sequence not in sequences}
        return Report([], self.slots - len(self.left))

    def step(self, sequences):
        for sequence in sequences:
            self.left[sequence] -= 1
        progress = [Progress(s, np.zeros(1), None, "" if self.left[s] else "length") for s in sequences]
        return Report(progress, self.release([s for s in sequences if not self.left[s]]).free_slots)


class Harness:
    def __init__(self, slots):
        self.decoder = CountingDecoder(slots)
        self.scheduler = Scheduler(self.decoder)
        self.segments, self.ends = [], []

    def submit(self, name, *lengths):
        prompts = deque(
            Prompt(None, None, None, 0, k, Sampling(max_mel_tokens=n)) for k, n in enumerate(lengths)
        )

        def on_segment(segment, parts):
            self.segments.append((name, segment, len(parts)))

        self.scheduler.submit(
            Job(name, prompts, on_segment, lambda error: self.ends.append((name, type(error))))
        )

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
