"""Turns codes into a mel spectrogram with the code decoder, the length regulator and the flow solver.

The solver is Euler's method on the velocity that the DiT predicts, with classifier-free guidance.
"""

from dataclasses import replace

import numpy as np

from ..audio.features import BANDS
from ..engines.interface import Buffer
from ..inputs.params import FlowParams
from ..repository.parts import Repository
from ..tensors import Tensors, float32, int32
from .flow_batching import FlowBatching
from .mel_request import MelRequest, SolverState
from .regulator import regulate
from .timing import frame_count


def flow_noise(seed: int, segment: int, frames: int) -> np.ndarray:
    return np.random.RandomState([seed, segment]).standard_normal((frames, BANDS)).astype(np.float32)


class S2Mel:
    """Solves mel requests a step at a time, in shared batches. It implements `batcher.Stage`."""

    def __init__(self, repository: Repository) -> None:
        self._spec = repository.manifest.s2mel
        self._device = repository.device
        self._code_decoder = repository.load("code_decoder")
        self._regulator = repository.load("length_regulator")
        self._flow_context = repository.load("flow_context")
        self._flow_step = repository.load("flow_step")
        self._context_width = int(repository.manifest.graphs["flow_step"].inputs["context"][-1])
        self.batching = FlowBatching(repository, self._flow_step.replays)
        if self._flow_step.replays and repository.captures_at_start:
            self._capture_cuda_graphs()

    def render(
        self, codes: np.ndarray, latents: np.ndarray, voice: Tensors, flow: FlowParams, segment: int
    ) -> np.ndarray:
        """Returns a whole segment's mel, as [frames, 80]."""
        frames = frame_count(len(codes) * self._spec.frames_per_code, flow.duration_factor)
        return self.solve(MelRequest(codes, latents, voice, flow, segment, frames))

    def solve(self, request: MelRequest) -> np.ndarray:
        """Takes one request through all its steps, with no queue."""
        if request.first == request.frames:
            return np.zeros((0, BANDS), np.float32)
        while request.result is None:
            self.step([request])
        return request.result

    def choose(self, waiting: list[MelRequest]) -> list[MelRequest]:
        return self.batching.choose(waiting)

    def step(self, batch: list[MelRequest]) -> None:
        """Takes one solver step for each request. They need not be at the same step, nor have as many."""
        states = [request.state or self._begin(request) for request in batch]
        outputs = self._run_flow_step(batch, states)
        states = [self._next_state(batch[row], state, outputs, row) for row, state in enumerate(states)]
        mels = [None if state.steps_left else self._device.to_host(state.mel) for state in states]
        # No request changes until here, so a batch that runs out of memory can be tried again.
        for request, state, mel in zip(batch, states, mels, strict=True):
            if mel is None:
                request.state = state
            else:
                request.state = None
                request.result = mel[len(request.spoken) :]

    def _begin(self, request: MelRequest) -> SolverState:
        """Computes the conditioning, and starts from the noise that the whole segment would have."""
        self.batching.check_length(request)
        skipped = request.frames - request.target_frames
        spoken = len(request.spoken)
        semantic = self._code_decoder.run({"codes": request.codes[None], "latents": request.latents[None]})
        inputs = {name: tensor[None] for name, tensor in request.voice.items()}
        inputs["condition"] = regulate(self._regulator, semantic["semantic"], request.frames)[:, skipped:]
        noise = flow_noise(request.flow.seed, request.segment, request.frames)[skipped:]
        mel = self._to_device(noise)
        return SolverState(
            mel=mel,
            spoken_noise=mel[:spoken],
            spoken_velocity=self._to_device(request.spoken - noise[:spoken]),
            context=self._flow_context.run(inputs)["context"][0, : request.branches],
            times=np.linspace(0, 1, request.flow.diffusion_steps + 1, dtype=np.float32),
        )

    def _run_flow_step(self, batch: list[MelRequest], states: list[SolverState]) -> dict[str, Buffer]:
        shape = self.batching.shape(batch)
        contexts = [state.context[: shape.branches] for state in states]
        weights = [
            state.step_size * request.branch_weights for state, request in zip(states, batch, strict=True)
        ]
        inputs = {
            "mel": self._pad_and_stack([state.mel for state in states], shape.target_frames),
            "context": self._pad_and_stack(contexts, shape.total_frames),
            "time": float32(*(state.times[0] for state in states)),
            "weights": np.stack(weights),
            "padding": int32(*(shape.total_frames - request.total_frames for request in batch)),
        }
        is_someones_last = any(state.steps_left == 1 for state in states)
        return self._flow_step.run(inputs, shape.replay, release_memory=is_someones_last)

    def _next_state(
        self, request: MelRequest, before: SolverState, outputs: dict[str, Buffer], row: int
    ) -> SolverState:
        after = replace(
            before, mel=outputs["next_mel"][row, -request.target_frames :], times=before.times[1:]
        )
        if before.guidance_reuses:
            after.mel += float(before.step_size) * before.guidance
            after.guidance_reuses -= 1
        elif request.is_guided and self._spec.guide_every > 1:
            conditioned, unconditioned = outputs["velocity"][row, :, -request.target_frames :]
            after.guidance = request.flow.cfg_rate * (conditioned - unconditioned)
            after.guidance_reuses = self._spec.guide_every - 1
        if spoken := len(request.spoken):
            after.mel[:spoken] = after.spoken_noise + float(after.times[0]) * after.spoken_velocity
        return after

    def _to_device(self, array: np.ndarray) -> Buffer:
        return self._device.concatenate([array], axis=0)

    def _pad_and_stack(self, rows: list[Buffer], frames: int) -> Buffer:
        """Stacks rows of [..., frames, width] so that they end together, with zeros before the short ones."""
        if len(rows) == 1 and rows[0].shape[-2] == frames:
            return rows[0][None]
        *outer, _, width = rows[0].shape
        stacked = self._device.zeros((len(rows), *outer, frames, width), "float32")
        for index, row in enumerate(rows):
            stacked[index, ..., frames - row.shape[-2] :, :] = row
        return stacked

    def _capture_cuda_graphs(self) -> None:
        for batch_size, branches, total_frames, target_frames, _ in self.batching.captured_shapes():
            context_shape = (batch_size, branches, total_frames, self._context_width)
            inputs = {
                "mel": self._device.zeros((batch_size, target_frames, BANDS), "float32"),
                "context": self._device.zeros(context_shape, "float32"),
                "time": np.zeros(batch_size, np.float32),
                "weights": np.zeros((batch_size, branches), np.float32),
                "padding": np.zeros(batch_size, np.int32),
            }
            self._flow_step.run(inputs, replay=True)
