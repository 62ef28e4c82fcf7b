"""S2Mel and BigVGAN in batches of different lengths, and the order in which work is served."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from indextts_runtime.acoustic.mel_request import MelRequest
from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder, VocoderRequest
from indextts_runtime.errors import Cancelled
from indextts_runtime.hosting.batch_selection import select_batch
from indextts_runtime.hosting.batcher import Batcher, Task
from indextts_runtime.inputs.params import FlowParams
from tests.support.kit import error

engines = pytest.mark.parametrize("engine", ["onnxruntime", pytest.param("torch", marks=pytest.mark.slow)])


def run_all(stage, works):
    sizes, results = [], {}
    batcher = Batcher(stage, sizes.append)
    for number, work in enumerate(works):
        batcher.submit(
            Task("job", number, work, lambda outcome, number=number: results.update({number: outcome}))
        )
    while len(batcher):
        batcher.turn()
    return [results[number] for number in range(len(works))], sizes


@engines
def test_passages_in_one_batch_equal_their_results_alone(repository, engine):
    random, passages = np.random.default_rng(0), []
    for number, prompt in enumerate([86, 120, 101, 150, 97, 400, 133, 90]):
        codes = int(random.integers(1, 40))
        frames, first = 2 * codes, int(random.integers(0, 2 * codes)) * (number % 2)
        shapes = [(codes, 72), (prompt, 80), (prompt, 42), (22,), (first // 2, 80)]
        latents, mel, condition, style, spoken = (random.standard_normal(s, np.float32) for s in shapes)
        voice = {"prompt_mel": mel, "prompt_condition": condition, "style": style}
        flow = FlowParams(diffusion_steps=1 + number % 3, cfg_rate=[0.7, 2, 0][number % 3], seed=number)
        passages.append(
            MelRequest(
                random.integers(0, 149, codes, np.int32), latents, voice, flow, 0, frames, first, spoken
            )
        )
    alone = list(map(S2Mel(repository("tiny-2.0")).solve, map(replace, passages)))

    together, sizes = run_all(S2Mel(repository("tiny-2.0", engine)), passages)

    assert max(sizes) >= 4 and max(map(error, together, alone)) < 1e-5


@engines
def test_stretches_in_one_batch_equal_one_pass_over_each_mel(repository, engine):
    random = np.random.default_rng(0)
    # Whole, a stream's first, middle and last chunk, too short to pad, and longer than a window.
    places = [
        (100, 0, 100),
        (121, 0, 121),
        (95, 0, 53),
        (110, 42, 68),
        (90, 42, 90),
        (104, 7, 104),
        (80, 0, 80),
        (3, 0, 3),
        (400, 0, 400),
    ]
    mels = [random.uniform(-9, 0, (frames, 80)).astype(np.float32) for frames, _, _ in places]
    stretches = [VocoderRequest(mel, first, end) for mel, (_, first, end) in zip(mels, places, strict=True)]

    together, sizes = run_all(Vocoder(repository("tiny-2.0", engine), max_window=384), stretches)

    assert max(sizes) >= 2
    plain = repository("tiny-2.0").load("bigvgan")
    for audio, mel, (_, first, end) in zip(together, mels, places, strict=True):
        np.testing.assert_allclose(
            audio, plain.run({"mel": mel[None]})["audio"][0, 256 * first : 256 * end], atol=5e-6
        )


@dataclass(eq=False)
class Countdown:
    name: str
    left: int
    result: str | None = None


class Counter:
    def __init__(self, rows):
        self.rows, self.log, self.ends = rows, [], {}
        self.batcher = Batcher(self, lambda size: None)

    def choose(self, waiting):
        return select_batch(waiting, lambda batch: True, self.rows, replays=False)

    def step(self, batch):
        if any(work.left < 0 for work in batch):
            raise ValueError("bad work")
        self.log.append("".join(work.name for work in batch))
        for work in batch:
            work.left -= 1
            work.result = None if work.left else "done"

    def submit(self, name, steps, due):
        self.batcher.submit(
            Task(name, due, Countdown(name, steps), lambda end: self.ends.update({name: type(end)}))
        )

    def turns(self, count):
        for _ in range(count):
            self.batcher.turn()


def test_urgent_work_overtakes_between_steps_and_dropped_work_stops():
    stage = Counter(rows=1)
    stage.submit("a", 3, due=30)
    stage.submit("b", 9, due=40)
    stage.turns(1)
    stage.submit("c", 2, due=1)
    stage.turns(5)
    stage.batcher.drop("b")
    stage.turns(3)
    assert "".join(stage.log) == "accaab" and stage.ends == {"c": str, "a": str, "b": Cancelled}


def test_one_bad_task_does_not_fail_its_batch():
    stage = Counter(rows=4)
    for due, (name, steps) in enumerate({"a": 2, "x": -1, "b": 2}.items()):
        stage.submit(name, steps, due)
    stage.turns(2)
    assert stage.log == ["a", "b", "ab"] and stage.ends == {"a": str, "x": ValueError, "b": str}
