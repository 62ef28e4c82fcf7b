"""Chooses the next beams on the device after each decode step, so that a beam search needs no wait either.

It makes the choice of `Search.select`, in the same arithmetic, and keeps each step's candidates. The host
then repeats the choices from those, for its own books and to find where a search has ended.
"""

import numpy as np
import torch
from torch import Tensor

from ..manifest.specs import BEAM_CANDIDATES, DROPPED, FEW_TOKENS
from ..tensors import Tensors
from .cuda_graphs import CapturedGraph, CudaGraphDevice
from .decode_steps import CONTROL_TYPES, BeamInputs
from .interface import CapturableEngine, bucket
from .kv_cache import KvPages
from .torch_memory import as_tensor

BEAM_BUCKETS = [4, 16]
MOST_BEAMS_OF_A_SEARCH = BEAM_CANDIDATES // 2
STATE_TYPES = {
    **CONTROL_TYPES,
    "score": "float64",
    "rank": "int64",
    "width": "int64",
    "row": "int64",
    "first": "int64",  # This is the entry of its search's first beam.
}


class BeamLoop:
    """Holds a CUDA graph that follows that of a decode step. `batch` is that loop's state, by row."""

    def __init__(
        self,
        device: CudaGraphDevice,
        list_candidates: CapturableEngine,
        cache: KvPages,
        batch: dict[str, Tensor],
        stop_code: int,
        max_steps: int,
    ) -> None:
        self._device, self._list_candidates, self._cache = device, list_candidates, cache
        self._batch, self._stop_code = batch, stop_code
        self._captured: dict[int, CapturedGraph] = {}
        slots, tokens = batch["logits"].shape
        self.max_beams = min(slots, BEAM_BUCKETS[-1])
        self._buckets = [min(slots, size) for size in BEAM_BUCKETS]
        beams, ranks = self.max_beams, min(FEW_TOKENS, tokens)
        self._state = {name: device.zeros((beams,), dtype) for name, dtype in STATE_TYPES.items()}
        self._state |= {
            "seen": device.zeros((beams, tokens), "bool"),
            "logits": device.zeros((beams, tokens), "float32"),
            "noise": device.zeros((beams, ranks), "float32"),
        }
        # Each of these has an entry for each step of a run, and `_step` indexes them.
        self._step = device.zeros((1,), "int64")
        self._noise = device.zeros((max_steps, beams, ranks), "float32")
        self._candidates = device.zeros((max_steps, 3, beams, BEAM_CANDIDATES), "float32")

    def graph_for(self, beams: BeamInputs) -> CapturedGraph:
        """Returns the graph for so many beams. Capturing it changes the batch's codes, but no page."""
        count = bucket(len(beams.state["row"]), self._buckets)
        if count not in self._captured:
            for tensor in (*self._state.values(), self._step):
                tensor.zero_()  # Every beam is then its own parent.
            self._state["temperature"].fill_(1)
            self._captured[count] = self._capture(count)
        return self._captured[count]

    def upload(self, beams: BeamInputs) -> None:
        steps, count, _ = beams.noise.shape
        # Entries that only fill a bucket repeat the first, and so write what it writes.
        entries = np.where(np.arange(self.max_beams) < count, np.arange(self.max_beams), 0)
        for name, array in (beams.state | {"first": np.arange(count) - beams.state["rank"]}).items():
            self._state[name].copy_(as_tensor(array[entries]), non_blocking=True)
        self._noise[:steps].copy_(as_tensor(beams.noise[:, entries]), non_blocking=True)
        self._step.zero_()

    def candidates(self) -> Tensors:
        codes, scores, keys = self._device.to_host(self._candidates).swapaxes(0, 1).copy()
        return {"codes": codes.astype(np.int32), "scores": scores, "keys": keys}

    def _capture(self, count: int) -> CapturedGraph:
        state = {name: tensor[:count] for name, tensor in self._state.items()}
        list_candidates = self._list_candidates.bind(state)

        def step() -> dict[str, Tensor]:
            torch.index_select(self._batch["logits"], 0, state["row"], out=state["logits"])
            torch.index_select(self._noise, 0, self._step, out=self._state["noise"][None])
            found = list_candidates()
            candidates = torch.stack([found["codes"].float(), found["scores"], found["keys"]])
            self._candidates[:, :, :count].index_copy_(0, self._step, candidates[None])
            self._step += 1

            parent, code, score = self._choose(state, candidates)
            state["score"].copy_(score)
            state["seen"].copy_(state["seen"][parent].scatter_(1, code[:, None], True))
            self._batch["code"].index_copy_(0, state["row"], code.int())
            self._fork_pages(state["row"], state["row"][parent])
            return {}

        return self._device.capturer.capture(state, step)

    def _choose(self, state: dict[str, Tensor], candidates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each beam ranks all the candidates of its search, and takes the one that has its own rank."""
        offsets = torch.arange(MOST_BEAMS_OF_A_SEARCH, device=self._device.torch_device)
        is_peer = offsets < state["width"][:, None]
        peers = state["first"][:, None] + offsets * is_peer
        so_far = torch.where(is_peer, state["score"][peers], -torch.inf)[:, :, None]
        codes, scores, keys = candidates[:, peers]
        codes, scores, keys = (x.flatten(1) for x in (codes.long(), so_far + scores, so_far + keys))

        columns = torch.arange(keys.shape[1], device=self._device.torch_device)
        draw_order = _is_ahead(keys, columns[None]).sum(2)
        is_drawn = (draw_order < 2 * state["width"][:, None]) & (scores > DROPPED / 2)
        goes_on = is_drawn & (codes != self._stop_code)
        rank = (_is_ahead(scores, draw_order) & goes_on[:, None]).sum(2)
        is_found, column = (goes_on & (rank == state["rank"][:, None])).max(1, keepdim=True)
        # With too few candidates, a spare beam idles behind the first until there are more.
        return (
            peers.gather(1, is_found * (column // BEAM_CANDIDATES))[:, 0],
            (is_found * codes.gather(1, column))[:, 0],
            torch.where(is_found, scores.gather(1, column), DROPPED)[:, 0],
        )

    def _fork_pages(self, rows: Tensor, parents: Tensor) -> None:
        """Does to the table and the pages what `BlockManager.reorder` says."""
        table = self._cache.table
        own, inherited = table[rows], table[parents]
        cached = self._batch["lengths"][rows, None].long() - 1  # The step has already counted the next code.
        full = (cached // self._cache.page_size).clamp(0, table.shape[1] - 1)
        is_full = torch.arange(table.shape[1], device=self._device.torch_device) < full
        table.index_copy_(0, rows, torch.where(is_full, inherited, own))
        self._cache.copy(inherited.gather(1, full)[:, 0], own.gather(1, full)[:, 0])


def _is_ahead(values: Tensor, order: Tensor) -> Tensor:
    """Says at [row, i, j] whether j comes before i, if the values fall, and ties keep their `order`."""
    theirs, own = values[:, None], values[:, :, None]
    return (theirs > own) | ((theirs == own) & (order[:, None] < order[:, :, None]))
