"""Runs several decode steps between two synchronisations, with the batch's state on the device.

One CUDA graph holds a whole step: it embeds each row's last code, runs GPT-2, samples, and moves the state
on to the next step. So a step costs the host one replay.
"""

from typing import cast

import numpy as np
import torch

from ..manifest.specs import TalkerSpec
from ..tensors import Tensors
from .beam_loop import BeamLoop
from .cuda_graphs import CapturedGraph, CudaGraphDevice
from .decode_steps import CONTROL_TYPES, BeamInputs, DecodedSteps
from .interface import CapturableEngine
from .kv_cache import KvPages, KvSlots
from .torch_memory import ALIGNMENT, as_tensor

# The steps that follow a stop code are wasted, so a longer run would save the host less than it cost the GPU.
MAX_STEPS = 8
STATE_TYPES = {"code": "int32", **CONTROL_TYPES}


class DecodeLoop:
    """Implements `DecodeSteps` for an engine that captures CUDA graphs."""

    max_steps = MAX_STEPS

    def __init__(
        self,
        device: CudaGraphDevice,
        engines: dict[str, CapturableEngine],
        spec: TalkerSpec,
        cache: KvSlots | KvPages,
        slots: int,
    ) -> None:
        self.reads_by_length = bool({"paged_attention", "split_attention"} & device.kernels_in_use)
        self._device, self._engines, self._cache = device, engines, cache
        self._keeps_latents = spec.needs_latents
        self._captured: dict[tuple[int, int], CapturedGraph] = {}

        width, tokens = spec.width, spec.codes
        # Each of these has a row for each slot, and a batch uses the first rows.
        self._state = {name: device.zeros((slots,), dtype) for name, dtype in STATE_TYPES.items()}
        self._state |= {
            "seen": device.zeros((slots, tokens), "bool"),
            "rows": device.zeros((slots, 1, width), "float32"),
            "logits": device.zeros((slots, tokens), "float32"),
            "draw": device.zeros((slots,), "float32"),
        }
        # The counters lie side by side, so that one kernel advances them. Each starts on an aligned address.
        self._counters = device.zeros((3, slots + -slots % ALIGNMENT), "int32")
        self._state["position"], self._state["lengths"] = self._counters[:2]
        self._step = self._counters[2, :1]
        # Each of these has an entry for each step of a run, and `_step` indexes them.
        self._draws = device.zeros((MAX_STEPS, slots), "float32")
        self._codes = device.zeros((MAX_STEPS, slots), "int32")
        self._latents = device.zeros((MAX_STEPS, slots, spec.latent_width), "float32")

        self.max_beams = 0
        if isinstance(cache, KvPages):  # A slot's fork copies a varying length, which a CUDA graph cannot.
            self._beams = BeamLoop(
                device, engines["beam_candidates"], cache, self._state, spec.stop_code, MAX_STEPS
            )
            self.max_beams = self._beams.max_beams

    @torch.no_grad()
    def run(
        self, state: Tensors, draws: np.ndarray, span: int, samples: bool, beams: BeamInputs | None = None
    ) -> DecodedSteps:
        self._device.make_current()
        steps, rows = draws.shape
        if (rows, span) not in self._captured:
            # Capturing begins with a real step. It only writes to the cache what the first replay will.
            self._upload(state, draws)
            self._captured[rows, span] = self._capture(rows, span)
        graphs = [self._captured[rows, span]]
        if beams:
            graphs.append(self._beams.graph_for(beams))
            self._beams.upload(beams)
        self._upload(state, draws)
        for graph in graphs * steps:
            graph.replay()
        latents = self._latents[:steps, :rows].clone() if self._keeps_latents else None
        codes = self._device.to_host(self._codes)[:steps, :rows].tolist()
        candidates = self._beams.candidates() if beams else None
        return DecodedSteps(codes, latents, self._state["logits"][:rows], candidates)

    def _upload(self, state: Tensors, draws: np.ndarray) -> None:
        for name, array in state.items():
            self._state[name][: len(array)].copy_(as_tensor(array), non_blocking=True)
        all_draws = np.zeros(self._draws.shape, np.float32)
        all_draws[: len(draws), : draws.shape[1]] = draws
        self._draws.copy_(as_tensor(all_draws), non_blocking=True)
        self._step.zero_()
        # A step adds its results to these, because `index_copy_` would need a counter of another type.
        self._codes.zero_()
        if self._keeps_latents:
            self._latents.zero_()

    def _capture(self, rows: int, span: int) -> CapturedGraph:
        state = {name: tensor[:rows] for name, tensor in self._state.items()}
        state["span"] = self._device.upload(np.arange(span, dtype=np.int32))
        embed = self._engines["code_embedder"].bind(state)
        gpt = cast(CapturableEngine, self._cache.bind(self._engines["gpt"], 0, rows)).bind(state)
        sample = self._engines["sampler"].bind(state)

        def step() -> dict[str, torch.Tensor]:
            state["rows"].copy_(embed()["rows"])
            outputs = gpt()
            state["logits"].copy_(outputs["logits"])
            torch.index_select(self._draws, 0, self._step, out=self._state["draw"][None])
            state["code"].copy_(sample()["code"])

            self._codes[:, :rows].index_add_(0, self._step, state["code"][None])
            if self._keeps_latents:
                self._latents[:, :rows].index_add_(0, self._step, outputs["latent"][None])
            state["seen"].scatter_(1, state["code"][:, None].long(), True)
            self._counters += 1
            return {}

        return self._device.capturer.capture(state, step)
