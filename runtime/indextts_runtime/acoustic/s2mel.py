"""Codes to mel: the code decoder, the length regulator and the flow solver."""

from dataclasses import replace
from itertools import product

import numpy as np

from ..audio.features import BANDS, MEL_HOP, SAMPLE_RATE
from ..engines.interface import Buffer, bucket
from ..errors import InvalidInput
from ..hosting.batch_selection import CAPTURED_BATCH_SIZES, MIN_FILL, select_batch
from ..inputs.params import FlowParams
from ..repository.memory_plan import LARGE
from ..repository.parts import Repository
from ..tensors import Tensors, float32, int32
from .mel_request import MelRequest, SolverState
from .regulator import regulate
from .timing import frame_count

# Past the last bucket a step takes so long that launching its kernels one by one costs nothing.
PROMPT_BUCKETS = [256, 448, 640, 960, 1344]
FRAME_BUCKETS = [*range(64, 512, 64), *range(512, 1024, 128), *range(1024, 2049, 256)]
BRANCHES = 2
# One long row keeps a CPU busy, so more only delay it.
CPU_WORKLOAD = replace(LARGE, flow_batch_frames=1536, flow_begun_frames=None)
MAX_BEGUN = 16  # Each holds its conditioning on the device, however long it is overtaken.


def flow_noise(seed: int, segment: int, frames: int) -> np.ndarray:
    return np.random.RandomState([seed, segment]).standard_normal((frames, BANDS)).astype(np.float32)


class S2Mel:
    def __init__(self, repository: Repository) -> None:
        self._limits = repository.manifest.limits
        self._frames_per_code = repository.manifest.s2mel.frames_per_code
        self._guide_every = repository.manifest.s2mel.guide_every
        self._replayed_branches = [BRANCHES, 1] if self._guide_every > 1 else [BRANCHES]
        self._device, load = repository.device, repository.load
        self._decode, self._regulator = load("code_decoder"), load("length_regulator")
        self._context, self._step = load("flow_context"), load("flow_step")
        self._width = int(repository.manifest.graphs["flow_step"].inputs["context"][-1])
        self._workload = repository.memory_plan.workload if self._device.memory else CPU_WORKLOAD
        if self._step.replays and repository.captures_at_start:
            self._record()

    def render(
        self, codes: np.ndarray, latents: np.ndarray, voice: Tensors, flow: FlowParams, segment: int
    ) -> np.ndarray:
        """A whole segment's [frames, 80] mel."""
        frames = frame_count(len(codes) * self._frames_per_code, flow.duration_factor)
        return self.solve(MelRequest(codes, latents, voice, flow, segment, frames))

    def solve(self, request: MelRequest) -> np.ndarray:
        if request.first == request.frames:
            return np.zeros((0, BANDS), np.float32)
        while request.result is None:
            self.step([request])
        return request.result

    def choose(self, waiting: list[MelRequest]) -> list[MelRequest]:
        begun = [request for request in waiting if request.state]
        held, most = sum(request.length for request in begun), self._workload.flow_begun_frames
        is_full = len(begun) >= MAX_BEGUN or (most is not None and held >= most)
        return select_batch(
            begun if is_full else waiting, self._fits, self._limits.max_batch_size, self._step.replays
        )

    def step(self, batch: list[MelRequest]) -> None:
        """One step for each. They need not be at the same one, nor have as many."""
        states = [request.state or self._begin(request) for request in batch]
        length, frames, replay = self._shape(batch)
        branches = len(batch[0].mix)
        inputs = {
            "mel": self._stack([state.mel for state in states], frames),
            "context": self._stack([state.context[:branches] for state in states], length),
            "time": float32(*(state.times[0] for state in states)),
            "weights": np.stack(
                [(s.times[1] - s.times[0]) * p.mix for s, p in zip(states, batch, strict=True)]
            ),
            "padding": int32(*(length - request.length for request in batch)),
        }
        release_memory = any(len(state.times) == 2 for state in states)
        outputs = self._step.run(inputs, replay, release_memory)
        moved = [self._move(batch[row], state, outputs, row) for row, state in enumerate(states)]
        mels = [self._device.to_host(each.mel) if len(each.times) == 1 else None for each in moved]
        # Nothing changes until here, so a batch that runs out of memory can be tried again.
        for request, state, mel in zip(batch, moved, mels, strict=True):
            if mel is None:
                request.state = state
            else:
                request.state, request.result = None, mel[len(request.spoken) :]

    def _move(
        self, request: MelRequest, before: SolverState, outputs: dict[str, Buffer], row: int
    ) -> SolverState:
        after = replace(before, mel=outputs["next_mel"][row, -request.target :], times=before.times[1:])
        if before.reuses:
            after.mel += float(before.times[1] - before.times[0]) * before.guidance
            after.reuses -= 1
        elif request.is_guided and self._guide_every > 1:
            conditioned, free = outputs["velocity"][row, :, -request.target :]
            after.guidance = request.flow.cfg_rate * (conditioned - free)
            after.reuses = self._guide_every - 1
        if held := len(request.spoken):
            after.mel[:held] = after.lead[0] + float(after.times[0]) * after.lead[1]
        return after

    def _begin(self, request: MelRequest) -> SolverState:
        if (most := self._workload.flow_row_frames) is not None and request.length > most:
            asked, allowed = (frames * MEL_HOP / SAMPLE_RATE for frames in (request.length, most))
            raise InvalidInput(
                f"a segment and its voice's clip last {asked:.1f} s together, and this server's GPU memory "
                f"allows {allowed:.1f} s. Use shorter segments, or serve with more --device-memory-mb or "
                "fewer --max-sequences"
            )
        skipped, held = request.frames - request.target, len(request.spoken)
        semantic = self._decode.run({"codes": request.codes[None], "latents": request.latents[None]})
        inputs = {name: tensor[None] for name, tensor in request.voice.items()}
        inputs["condition"] = regulate(self._regulator, semantic["semantic"], request.frames)[:, skipped:]
        noise = flow_noise(request.flow.seed, request.segment, request.frames)[skipped:]
        mel, way = (self._device.concatenate([x], 0) for x in (noise, request.spoken - noise[:held]))
        return SolverState(
            mel=mel,
            context=self._context.run(inputs)["context"][0, : len(request.mix)],
            times=np.linspace(0, 1, request.flow.diffusion_steps + 1, dtype=np.float32),
            lead=(mel[:held], way),
        )

    def _shape(self, batch: list[MelRequest]) -> tuple[int, int, bool]:
        """The frames of a padded row and of its target, and whether there is a recording for them."""
        length, frames = max(p.length for p in batch), max(p.target for p in batch)
        padded_frames = bucket(frames, FRAME_BUCKETS)
        padded_length = bucket(length - padded_frames, PROMPT_BUCKETS) + padded_frames
        recorded = (
            self._step.replays
            and frames <= FRAME_BUCKETS[-1]
            and padded_length <= self._workload.flow_captured_frames
            and len(batch[0].mix) in self._replayed_branches
        )
        return (padded_length, padded_frames, True) if recorded else (length, frames, False)

    def _fits(self, batch: list[MelRequest]) -> bool:
        lengths = [request.length for request in batch]
        alike = len({len(request.mix) for request in batch}) == 1 and min(lengths) >= MIN_FILL * max(lengths)
        return alike and self._has_room(len(batch), self._shape(batch)[0])

    def _has_room(self, rows: int, length: int) -> bool:
        most = self._workload.flow_batch_frames
        return rows == 1 or (length <= self._limits.max_batched_frames and rows * length <= most)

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
        shapes = product(CAPTURED_BATCH_SIZES, self._replayed_branches, PROMPT_BUCKETS, FRAME_BUCKETS)
        for rows, branches, prompt, frames in sorted(shapes, key=lambda x: -x[0] * x[1] * (x[2] + x[3])):
            if (
                self._has_room(rows, prompt + frames)
                and prompt + frames <= self._workload.flow_captured_frames
            ):
                inputs = {
                    "mel": self._device.zeros((rows, frames, BANDS), "float32"),
                    "context": self._device.zeros((rows, branches, prompt + frames, self._width), "float32"),
                    "time": np.zeros(rows, np.float32),
                    "weights": np.zeros((rows, branches), np.float32),
                    "padding": np.zeros(rows, np.int32),
                }
                self._step.run(inputs, replay=True)
