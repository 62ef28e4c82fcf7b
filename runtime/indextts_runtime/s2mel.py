"""Codes to mel: the code decoder, the length regulator and the flow solver."""

from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from .audio.features import BANDS, MEL_HOP, SAMPLE_RATE
from .batcher import LEAST_FILL, REPLAYED_BATCHES, gather
from .controls import Flow
from .engines.base import Buffer, Engine, bucket
from .errors import InvalidInput
from .memory_plan import LARGE
from .repository import Repository
from .tensors import Tensors, float32, int32
from .timing import frame_count

# Past the last bucket a step takes so long that launching its kernels one by one costs nothing.
PROMPT_BUCKETS = [256, 448, 640, 960, 1344]
FRAME_BUCKETS = [*range(64, 512, 64), *range(512, 1024, 128), *range(1024, 2049, 256)]
BRANCHES = 2
# One long row keeps a CPU busy, so more only delay it.
CPU_WORKLOAD = replace(LARGE, flow_batch_frames=1536, flow_begun_frames=None)
MAX_BATCHED_LENGTH = 2048
MAX_BEGUN = 16  # Each holds its conditioning on the device, however long it is overtaken.


def frame_sources(semantic_frames: int, frames: int) -> np.ndarray:
    """Nearest-neighbour stretching. In float32, as in torch, or a frame now and then picks its neighbour."""
    scale = np.float32(semantic_frames) / np.float32(frames)
    return np.minimum((np.arange(frames, dtype=np.float32) * scale).astype(np.int32), semantic_frames - 1)


def regulate(regulator: Engine, semantic: Buffer, frames: int) -> Buffer:
    sources = frame_sources(semantic.shape[1], frames)[None]
    return regulator.run({"semantic": semantic, "sources": sources})["condition"]


def flow_noise(seed: int, segment: int, frames: int) -> np.ndarray:
    return np.random.RandomState([seed, segment]).standard_normal((frames, BANDS)).astype(np.float32)


@dataclass(eq=False)
class Passage:
    """Codes that make `frames` frames, of which those from `first` on are wanted.

    `spoken` is the mel just before `first`. The solver leads those frames straight from their noise to it,
    which is how the model saw frames in training, and the new ones carry on from there.
    """

    codes: np.ndarray
    latents: np.ndarray
    voice: Tensors  # `prompt_mel`, `prompt_condition` and `style`.
    flow: Flow
    segment: int
    frames: int
    first: int = 0
    spoken: np.ndarray = field(default_factory=lambda: np.zeros((0, BANDS), np.float32))
    solution: "Solution | None" = None
    result: np.ndarray | None = None

    @property
    def target(self) -> int:
        return self.frames - self.first + len(self.spoken)

    @property
    def length(self) -> int:
        return len(self.voice["prompt_mel"]) + self.target

    @property
    def is_guided(self) -> bool:
        """Whether the next step also runs the unconditioned branch."""
        return bool(self.flow.cfg_rate) and not (self.solution and self.solution.reuses)

    @property
    def mix(self) -> np.ndarray:
        """Guidance pushes the velocity away from the unconditioned one."""
        return float32(1 + self.flow.cfg_rate, -self.flow.cfg_rate) if self.is_guided else float32(1)


@dataclass
class Solution:
    """Where Euler's method has got to, from noise towards the mel."""

    mel: Buffer
    context: Buffer
    times: np.ndarray  # Now, and those to come.
    lead: tuple[Buffer, Buffer]  # The noise of the spoken frames, and the way from it to their mel.
    guidance: Buffer = None  # What it last added to the velocity.
    reuses: int = 0  # Steps that are yet to add the same, and so save a branch.


class S2Mel:
    def __init__(self, repository: Repository) -> None:
        self._frames_per_code = repository.manifest.s2mel.frames_per_code
        self._guide_every = repository.manifest.s2mel.guide_every
        self._replayed_branches = [BRANCHES, 1] if self._guide_every > 1 else [BRANCHES]
        self._device, load = repository.device, repository.load
        self._decode, self._regulator = load("code_decoder"), load("length_regulator")
        self._context, self._step = load("flow_context"), load("flow_step")
        self._width = int(repository.manifest.graphs["flow_step"].inputs["context"][-1])
        self._workload = repository.memory_plan.workload if self._device.memory else CPU_WORKLOAD
        if self._step.replays and repository.records_at_start:
            self._record()

    def render(
        self, codes: np.ndarray, latents: np.ndarray, voice: Tensors, flow: Flow, segment: int
    ) -> np.ndarray:
        """A whole segment's [frames, 80] mel."""
        frames = frame_count(len(codes) * self._frames_per_code, flow.duration_factor)
        return self.solve(Passage(codes, latents, voice, flow, segment, frames))

    def solve(self, passage: Passage) -> np.ndarray:
        if passage.first == passage.frames:
            return np.zeros((0, BANDS), np.float32)
        while passage.result is None:
            self.step([passage])
        return passage.result

    def choose(self, waiting: list[Passage]) -> list[Passage]:
        begun = [passage for passage in waiting if passage.solution]
        held, most = sum(passage.length for passage in begun), self._workload.flow_begun_frames
        is_full = len(begun) >= MAX_BEGUN or (most is not None and held >= most)
        return gather(begun if is_full else waiting, self._fits, self._step.replays)

    def step(self, batch: list[Passage]) -> None:
        """One step for each. They need not be at the same one, nor have as many."""
        solutions = [passage.solution or self._begin(passage) for passage in batch]
        length, frames, replay = self._shape(batch)
        branches = len(batch[0].mix)
        inputs = {
            "mel": self._stack([solution.mel for solution in solutions], frames),
            "context": self._stack([solution.context[:branches] for solution in solutions], length),
            "time": float32(*(solution.times[0] for solution in solutions)),
            "weights": np.stack(
                [(s.times[1] - s.times[0]) * p.mix for s, p in zip(solutions, batch, strict=True)]
            ),
            "padding": int32(*(length - passage.length for passage in batch)),
        }
        last = any(len(solution.times) == 2 for solution in solutions)
        outputs = self._step.run(inputs, replay, last)
        moved = [self._move(batch[row], solution, outputs, row) for row, solution in enumerate(solutions)]
        mels = [self._device.to_host(each.mel) if len(each.times) == 1 else None for each in moved]
        # Nothing changes until here, so a batch that runs out of memory can be tried again.
        for passage, solution, mel in zip(batch, moved, mels, strict=True):
            if mel is None:
                passage.solution = solution
            else:
                passage.solution, passage.result = None, mel[len(passage.spoken) :]

    def _move(self, passage: Passage, before: Solution, outputs: dict[str, Buffer], row: int) -> Solution:
        after = replace(before, mel=outputs["next_mel"][row, -passage.target :], times=before.times[1:])
        if before.reuses:
            after.mel += float(before.times[1] - before.times[0]) * before.guidance
            after.reuses -= 1
        elif passage.is_guided and self._guide_every > 1:
            conditioned, free = outputs["velocity"][row, :, -passage.target :]
            after.guidance = passage.flow.cfg_rate * (conditioned - free)
            after.reuses = self._guide_every - 1
        if held := len(passage.spoken):
            after.mel[:held] = after.lead[0] + float(after.times[0]) * after.lead[1]
        return after

    def _begin(self, passage: Passage) -> Solution:
        if (most := self._workload.flow_row_frames) is not None and passage.length > most:
            asked, allowed = (frames * MEL_HOP / SAMPLE_RATE for frames in (passage.length, most))
            raise InvalidInput(
                f"a segment and its voice's clip last {asked:.1f} s together, and this server's GPU memory "
                f"allows {allowed:.1f} s. Use shorter segments, or serve with more --device-memory-mb or "
                "fewer --max-sequences"
            )
        skipped, held = passage.frames - passage.target, len(passage.spoken)
        semantic = self._decode.run({"codes": passage.codes[None], "latents": passage.latents[None]})
        inputs = {name: tensor[None] for name, tensor in passage.voice.items()}
        inputs["condition"] = regulate(self._regulator, semantic["semantic"], passage.frames)[:, skipped:]
        noise = flow_noise(passage.flow.seed, passage.segment, passage.frames)[skipped:]
        mel, way = (self._device.concatenate([x], 0) for x in (noise, passage.spoken - noise[:held]))
        return Solution(
            mel=mel,
            context=self._context.run(inputs)["context"][0, : len(passage.mix)],
            times=np.linspace(0, 1, passage.flow.diffusion_steps + 1, dtype=np.float32),
            lead=(mel[:held], way),
        )

    def _shape(self, batch: list[Passage]) -> tuple[int, int, bool]:
        """The frames of a padded row and of its target, and whether there is a recording for them."""
        length, frames = max(p.length for p in batch), max(p.target for p in batch)
        padded_frames = bucket(frames, FRAME_BUCKETS)
        padded_length = bucket(length - padded_frames, PROMPT_BUCKETS) + padded_frames
        recorded = (
            self._step.replays
            and frames <= FRAME_BUCKETS[-1]
            and padded_length <= self._workload.flow_recorded_frames
            and len(batch[0].mix) in self._replayed_branches
        )
        return (padded_length, padded_frames, True) if recorded else (length, frames, False)

    def _fits(self, batch: list[Passage]) -> bool:
        lengths = [passage.length for passage in batch]
        alike = len({len(passage.mix) for passage in batch}) == 1 and min(lengths) >= LEAST_FILL * max(
            lengths
        )
        return alike and self._has_room(len(batch), self._shape(batch)[0])

    def _has_room(self, rows: int, length: int) -> bool:
        most = self._workload.flow_batch_frames
        return rows == 1 or (length <= MAX_BATCHED_LENGTH and rows * length <= most)

    def _stack(self, rows: list[Buffer], frames: int) -> Buffer:
        """Rows of [..., time, width] that end together, with zeros before the short ones."""
        if len(rows) == 1 and rows[0].shape[-2] == frames:
            return rows[0][None]
        *outer, _, width = rows[0].shape
        stacked = self._device.zeros((len(rows), *outer, frames, width), "float32")
        for index, row in enumerate(rows):
            stacked[index, ..., frames - row.shape[-2] :, :] = row
        return stacked

    def _record(self) -> None:
        shapes = product(REPLAYED_BATCHES, self._replayed_branches, PROMPT_BUCKETS, FRAME_BUCKETS)
        for rows, branches, prompt, frames in sorted(shapes, key=lambda x: -x[0] * x[1] * (x[2] + x[3])):
            if (
                self._has_room(rows, prompt + frames)
                and prompt + frames <= self._workload.flow_recorded_frames
            ):
                inputs = {
                    "mel": self._device.zeros((rows, frames, BANDS), "float32"),
                    "context": self._device.zeros((rows, branches, prompt + frames, self._width), "float32"),
                    "time": np.zeros(rows, np.float32),
                    "weights": np.zeros((rows, branches), np.float32),
                    "padding": np.zeros(rows, np.int32),
                }
                self._step.run(inputs, replay=True)
