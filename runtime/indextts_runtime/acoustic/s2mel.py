"""Turns codes into a mel spectrogram with the code decoder, the length regulator and the flow solver.

The solver follows the velocity that the DiT predicts, with classifier-free guidance. It is Euler's method, to
which a multistep solver adds the second-order term of Adams and Bashforth.
"""

from dataclasses import replace

import numpy as np

from ..audio.features import BANDS
from ..engines.interface import Buffer
from ..inputs.params import FlowParams
from ..manifest.specs import MIN
from ..repository.parts import Repository
from ..tensors import Tensors, int32
from .flow_batching import FlowBatching, StepShape
from .mel_request import MelRequest, SolverState
from .modulation import kept_modulations
from .prompt_cache import PRECISION, PromptCache, prompt_names
from .regulator import regulate
from .schedule import shared_times, solver_times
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
        self._step_spec = repository.manifest.graphs["flow_step"]
        self._modulation = kept_modulations(repository.load("flow_time"))
        self._prompts = PromptCache(repository, self._modulation) if self._spec.prompt_every else None
        # A step computes at least these last frames of the prompt, because its convolutions read them.
        shortest = self._step_spec.limits[0]
        self._halo = shortest["total_frames"][MIN] - shortest["frames"][MIN]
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

    def settle(self, request: MelRequest) -> None:
        """Waits until the device has taken the request's last step. On a GPU, `step` only queues it."""
        if request.state:
            self._device.to_host(request.state.mel[:1])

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
        state = SolverState(
            mel=mel,
            spoken_noise=mel[:spoken],
            spoken_velocity=self._to_device(request.spoken - noise[:spoken]),
            context=self._flow_context.run(inputs)["context"][0, : request.branches],
            times=solver_times(request.flow.diffusion_steps, self._spec.time_warp),
        )
        if self._prompts:
            state.prompt_names = prompt_names(request)
            state.prompt_times = shared_times(state.times, self._spec.prompt_every)
        return state

    def _run_flow_step(self, batch: list[MelRequest], states: list[SolverState]) -> dict[str, Buffer]:
        shape = self.batching.shape(batch)
        weights = [state.step_size * each.branch_weights for state, each in zip(states, batch, strict=True)]
        inputs = {
            "mel": self._pad_and_stack([state.mel for state in states], shape.target_frames),
            "modulation": self._stack([self._modulation(float(state.times[0])) for state in states]),
            "weights": np.stack(weights),
        }
        inputs |= self._conditioning(batch, states, shape)
        is_someones_last = any(state.steps_left == 1 for state in states)
        return self._flow_step.run(inputs, shape.replay, release_memory=is_someones_last)

    def _conditioning(
        self, batch: list[MelRequest], states: list[SolverState], shape: StepShape
    ) -> dict[str, Buffer]:
        """Returns the context of the frames that a step computes, and the keys and values of any others."""
        contexts = [state.context[: shape.branches] for state in states]
        frames, inputs = shape.total_frames, {}
        if self._prompts:
            frames = self._halo + shape.target_frames
            prompts = []
            for request, state, context in zip(batch, states, contexts, strict=True):
                time = float(state.prompt_times[-state.steps_left])
                for name, branch in zip(state.prompt_names, context, strict=False):
                    prompts.append(self._prompts.get(name, branch[: request.prompt_frames], time))
            stacked = self._pad_and_stack(prompts, shape.total_frames - frames, PRECISION)
            inputs["prompt"] = stacked.reshape(shape.batch_size, shape.branches, *stacked.shape[1:])
            paddings = [stacked.shape[-2] - prompt.shape[-2] for prompt in prompts[:: shape.branches]]
            inputs["prompt_padding"] = int32(*paddings)
            contexts = [
                x[:, request.prompt_frames - self._halo :] for x, request in zip(contexts, batch, strict=True)
            ]
        inputs["context"] = self._pad_and_stack(contexts, frames)
        inputs["padding"] = int32(*(frames - context.shape[1] for context in contexts))
        return inputs

    def _next_state(
        self, request: MelRequest, before: SolverState, outputs: dict[str, Buffer], row: int
    ) -> SolverState:
        target = np.s_[-request.target_frames :]
        after = replace(before, mel=outputs["next_mel"][row, target], times=before.times[1:])
        if before.guidance_reuses:
            after.mel += float(before.step_size) * before.guidance
            after.guidance_reuses -= 1
        elif request.is_guided and self._spec.guide_every > 1:
            conditioned, unconditioned = outputs["velocity"][row, :, target]
            after.guidance = request.flow.cfg_rate * (conditioned - unconditioned)
            after.guidance_reuses = self._spec.guide_every - 1
        if self._spec.multistep:
            after.last_velocity = outputs["velocity"][row, 0, target]
            after.last_step_size = float(before.step_size)
            if before.last_velocity is not None:
                acceleration = (after.last_velocity - before.last_velocity) / before.last_step_size
                after.mel += after.last_step_size**2 / 2 * acceleration
        if spoken := len(request.spoken):
            after.mel[:spoken] = after.spoken_noise + float(after.times[0]) * after.spoken_velocity
        return after

    def _to_device(self, array: np.ndarray) -> Buffer:
        return self._device.concatenate([array], axis=0)

    def _stack(self, rows: list[Buffer]) -> Buffer:
        return rows[0] if len(rows) == 1 else self._device.concatenate(rows, axis=0)

    def _pad_and_stack(self, rows: list[Buffer], frames: int, precision: str = "float32") -> Buffer:
        """Stacks rows of [..., frames, width] so that they end together, with zeros before the short ones."""
        if len(rows) == 1 and rows[0].shape[-2] == frames:
            return rows[0][None]
        *outer, _, width = rows[0].shape
        stacked = self._device.zeros((len(rows), *outer, frames, width), precision)
        for index, row in enumerate(rows):
            stacked[index, ..., frames - row.shape[-2] :, :] = row
        return stacked

    def _capture_cuda_graphs(self) -> None:
        width = int(self._step_spec.inputs["context"][-1])
        for batch_size, branches, total_frames, target_frames, _ in self.batching.captured_shapes():
            frames = self._halo + target_frames if self._prompts else total_frames
            inputs = {
                "mel": self._device.zeros((batch_size, target_frames, BANDS), "float32"),
                "context": self._device.zeros((batch_size, branches, frames, width), "float32"),
                "modulation": self._stack([self._modulation(0.0)] * batch_size),
                "weights": np.zeros((batch_size, branches), np.float32),
                "padding": np.zeros(batch_size, np.int32),
            }
            if self._prompts:
                tensors = int(self._step_spec.inputs["prompt"][2])
                prompt_shape = (batch_size, branches, tensors, total_frames - frames, width)
                inputs["prompt"] = self._device.zeros(prompt_shape, PRECISION)
                inputs["prompt_padding"] = inputs["padding"]
            self._flow_step.run(inputs, replay=True)
