"""The sections of a manifest: the sizes of the networks, and the inputs and outputs of each graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TextSpec:
    tokenizer: str
    vocabulary: str
    max_tokens: int  # In one segment, without the start and stop ids.


@dataclass(frozen=True)
class TalkerSpec:
    width: int
    heads: int
    layers: int
    text_ids: int
    languages: int
    speaker_rows: int
    codes: int
    start_code: int
    stop_code: int
    max_codes: int
    capacity: int  # Positions in a slot of the KV cache.
    max_batch: int
    needs_latents: bool  # Whether S2Mel reads the talker's states as well as its codes.

    @property
    def latent_width(self) -> int:
        return self.width if self.needs_latents else 0


@dataclass(frozen=True)
class S2MelSpec:
    frames_per_code: int  # Semantic frames, of which there are 50 a second.
    codebook: int  # Codes that have a sound.
    vocoder_reach: int  # Mel frames on either side that can change a sample.
    steps: int  # Of the flow solver, where a request does not say.
    guide_every: int  # Of so many steps, the first measures the guidance and the others reuse it.


@dataclass(frozen=True)
class GraphLimits:
    """The limits that IndexTTS's graphs were built for, which the runtime must keep to.

    A manifest of format version 1 does not state them. The defaults are what its graphs were built for, so
    they must never change. Export chooses today's values in `indextts_export/graphs/limits.py`.
    """

    max_batch_size: int = 8  # Requests in one batch of S2Mel or BigVGAN.
    max_batched_frames: int = 2048  # Mel frames in a row that shares a flow step, with its voice prompt.
    max_vocoder_window: int = 1024  # Mel frames in one batch of BigVGAN.
    max_beams: int = 4
    max_duration_factor: float = 2.0


@dataclass(frozen=True)
class GraphSpec:
    path: str
    models: list[str]  # Those that load it.
    precision: str  # Of its weights and state. Its inputs and outputs are never in half precision.
    inputs: dict[str, list[int | str]]  # Shapes, with a name for each axis that varies.
    state: dict[str, list[int | str]]
    outputs: list[str]
    # For each optimisation profile, the least, the usual and the greatest length of each named axis.
    limits: list[dict[str, list[int]]]
    replayable: bool
    weight_bytes: int
    tolerance: float  # Of the check against the outputs stored at export.
    # The layers that stay in float32 whatever `precision` and the preset say, each with the reason.
    float32_layers: dict[str, str] = field(default_factory=dict)
    float32_state: list[str] = field(default_factory=list)  # The KV cache of such layers.

    def state_precision(self, name: str) -> str:
        return "float32" if name in self.float32_state else self.precision

    def shape_of(self, name: str) -> list[int | range]:
        """What one row of an input may be, by the first profile."""
        limits = self.limits[0]
        return [
            range(limits[n][0], limits[n][2] + 1) if isinstance(n, str) else n for n in self.inputs[name][1:]
        ]

    def profile_for(self, shapes: Mapping[str, tuple[int, ...]]) -> int | None:
        """The first profile whose limits these inputs keep."""
        lengths = [
            (axis, length)
            for name, shape in self.inputs.items()
            for axis, length in zip(shape, shapes[name], strict=True)
            if isinstance(axis, str)
        ]
        for index, limits in enumerate(self.limits):
            if all(limits[axis][0] <= length <= limits[axis][2] for axis, length in lengths):
                return index
        return None
