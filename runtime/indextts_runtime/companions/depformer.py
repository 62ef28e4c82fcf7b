"""PersonaPlex's depformer, which picks a frame's audio codes one stream after another.

Each stream has weights of its own, and so a graph of its own. Picks stay on the device until the end.
"""

from dataclasses import dataclass

import numpy as np

from ..engines.interface import Buffer, bucket, buckets_up_to
from ..engines.kv_cache import KvCache
from ..repository.parts import Companion
from ..tensors import Tensors, float32, int32

STREAMS = 16
BATCH_BUCKETS = [1, 2, 4, 8, 16, 32]


def step_graph(stream: int) -> str:
    return f"depformer_step_{stream}"


@dataclass(frozen=True, eq=False)
class Frame:
    text_token: int
    hidden: np.ndarray
    target: np.ndarray
    provided: np.ndarray
    temperature: float
    top_k: int
    draws: np.ndarray  # A uniform number for each stream.
    wants_logits: bool

    @property
    def steps(self) -> int:
        """As far as the last stream that is not provided."""
        return STREAMS if self.wants_logits else len(np.trim_zeros(~self.provided, "b"))


class Depformer:
    def __init__(self, part: Companion) -> None:
        self._device, self._sampler = part.device, part.load("sampler")
        first = part.manifest.graphs[step_graph(0)]
        self.hidden_width, self.codes = int(first.inputs["hidden"][1]), part.manifest.sizes["codes"]
        graphs = [part.load(step_graph(stream)) for stream in range(STREAMS)]
        self._max_frames = first.limits[0]["frames"][2]
        cache = KvCache(self._device, first, self._max_frames)
        self._replay = graphs[0].replays
        self._sizes = (
            buckets_up_to(self._max_frames, BATCH_BUCKETS)
            if self._replay
            else list(range(1, self._max_frames + 1))
        )
        self._steps = {
            size: [graph.with_state(cache.view(0, size)) for graph in graphs] for size in self._sizes
        }

        nothing = np.zeros(STREAMS, np.int32)
        hidden = np.zeros(self.hidden_width, np.float32)
        idle = Frame(0, hidden, nothing, nothing > 0, 1, 1, nothing.astype(np.float32), wants_logits=False)
        for size in reversed(self._sizes) if self._replay and part.captures_at_start else [1]:
            self.run([idle] * size)

    def run(self, frames: list[Frame]) -> list[Tensors]:
        # The longest first, so that those still going on always fill the cache's first slots.
        ordered = sorted(frames, key=lambda frame: -frame.steps)
        results: dict[Frame, Tensors] = {}
        for start in range(0, len(ordered), self._max_frames):
            batch = ordered[start : start + self._max_frames]
            results.update(zip(batch, self._run(batch), strict=True))
        return [results[frame] for frame in frames]

    def _run(self, batch: list[Frame]) -> list[Tensors]:
        rows = batch + batch[-1:] * (bucket(len(batch), self._sizes) - len(batch))
        hidden = self._device.concatenate([row.hidden[None] for row in rows], axis=0)
        # Row `s` of these is what step `s` is told of the token before it. The text token comes first.
        targets = np.array([[row.text_token, *row.target] for row in rows], np.int32).T
        provided = np.array([[True, *row.provided] for row in rows]).T
        draws, controls = np.stack([row.draws for row in rows], axis=1), self._controls(rows)
        lasts = np.array([frame.steps for frame in batch])

        picked: Buffer = targets[0]
        picks, logits = {}, []
        for stream in range(lasts[0]):
            size = bucket(int((lasts > stream).sum()), self._sizes)
            inputs = {
                "hidden": hidden,
                "picked": picked,
                "target": targets[stream],
                "provided": provided[stream],
            }
            place = {
                "lengths": np.full(size, stream + 1, np.int32),
                "span": np.arange(stream + 1, dtype=np.int32),
            }
            scored = self._steps[size][stream].run(_first(size, inputs) | place, self._replay)
            logits.append(scored["logits"])
            if not provided[stream + 1, :size].all():
                choice = _first(size, controls | {"draw": draws[stream]}) | scored
                picked = picks[stream] = self._sampler.run(choice, self._replay)["code"]

        codes = targets[1:].copy()
        for stream, buffer in picks.items():
            pick = self._device.to_host(buffer)
            np.copyto(codes[stream, : len(pick)], pick, where=~provided[stream + 1, : len(pick)])
        results = [{"frame": codes[:, row]} for row in range(len(batch))]
        if wanting := [row for row, frame in enumerate(batch) if frame.wants_logits]:
            scores = [self._device.to_host(buffer) for buffer in logits]
            for row in wanting:
                results[row]["logits"] = np.stack([each[row] for each in scores])
        return results

    def _controls(self, rows: list[Frame]) -> Tensors:
        """The sampler's repetition penalty and top-p are turned off."""
        ones = np.ones(len(rows), np.float32)
        return {
            "seen": np.zeros((len(rows), self.codes), bool),
            "repetition_penalty": ones,
            "top_p": ones,
            "temperature": float32(*(row.temperature for row in rows)),
            "top_k": int32(*(row.top_k for row in rows)),
        }


def _first(rows: int, buffers: dict[str, Buffer]) -> dict[str, Buffer]:
    return {name: buffer[:rows] for name, buffer in buffers.items()}
