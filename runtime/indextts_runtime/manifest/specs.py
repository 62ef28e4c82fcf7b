"""Defines the sections of a manifest: the sizes of the networks, and each graph's inputs and outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# An optimisation profile gives each named axis three lengths, which TensorRT calls min, opt and max.
Profile = dict[str, list[int]]
MIN, OPT, MAX = range(3)
ALIGNER_WINDOWS = 4  # The aligner is exported for batches of so many, and its `workspace_mb` is for those.
PAGE_TABLE = "page_table"  # A graph with a paged KV cache has this state, with a row for each sequence.
BEAM_CANDIDATES = 8  # The graph `beam_candidates` lists so many for each beam, twice the most beams.
DROPPED = -1e30  # A candidate that top-k or top-p has ruled out has this score.
FEW_TOKENS = 64  # If top-k leaves no more than this, a kernel can list a beam's candidates.


def updated(state_name: str) -> str:
    """Returns the name of the output that belongs to a state input, and usually shares its memory."""
    return f"new_{state_name}"


@dataclass(frozen=True)
class TextSpec:
    """Names the tokenizer and its vocabulary file, and bounds the length of a segment."""

    tokenizer: str
    vocabulary: str
    max_tokens: int  # A segment has at most this many, besides the start and stop ids.
    languages: list[str] = field(default_factory=list)  # The checkpoint declares these, its default first.
    letter_case: str = ""  # If this is empty, the vocabulary and the language decide.


@dataclass(frozen=True)
class TalkerSpec:
    """Holds the sizes of the talker, the GPT-2 that turns text tokens into codes."""

    width: int
    heads: int
    layers: int
    text_ids: int
    languages: int
    speaker_rows: int  # A prompt starts with this many speaker embeddings.
    codes: int
    start_code: int
    stop_code: int
    max_codes: int
    capacity: int  # The longest sequence has this many positions.
    max_batch: int
    needs_latents: bool  # This is true if S2Mel reads the talker's hidden states as well as its codes.

    @property
    def latent_width(self) -> int:
        return self.width if self.needs_latents else 0


@dataclass(frozen=True)
class S2MelSpec:
    """Holds the sizes and defaults of S2Mel and the vocoder, which turn codes into audio."""

    frames_per_code: int  # These are semantic frames, of which there are 50 a second.
    codebook: int  # This many codes have a sound.
    vocoder_reach: int  # BigVGAN's receptive field is this many mel frames on either side of a sample.
    steps: int  # The flow solver takes this many, unless a request says otherwise.
    guide_every: int  # One step in this many computes classifier-free guidance, and the others reuse it.
    multistep: bool = False  # With this, a step also uses the velocity of the step before.
    time_warp: float = 0.0  # With 0 the steps are evenly spaced.
    # So many steps share one result of the `flow_prompt` graph. With 0, each step computes the prompt itself.
    prompt_every: int = 0


@dataclass(frozen=True)
class GraphLimits:
    """Holds the limits that IndexTTS's graphs were built for, which the runtime must keep to."""

    max_batch_size: int  # A batch of S2Mel or BigVGAN holds this many requests.
    max_batched_frames: int  # A request with more mel frames, prompt included, runs its flow alone.
    max_vocoder_window: int  # A batch of BigVGAN holds this many mel frames.
    max_beams: int
    max_duration_factor: float


@dataclass(frozen=True)
class GraphSpec:
    """Describes one exported graph: its file, its tensors, and the shapes that it can run with."""

    path: str
    models: list[str]  # These Triton models load it.
    precision: str  # Its weights and state have this type, which its inputs and outputs do not follow.
    inputs: dict[str, list[int | str]]  # These are shapes, with a name for each axis that varies.
    state: dict[str, list[int | str]]  # This is the KV cache, which a run usually updates in place.
    outputs: list[str]
    limits: list[Profile]
    replayable: bool  # This is true if its runs are worth capturing as CUDA graphs.
    weight_bytes: int
    tolerance: float  # An engine may differ this much from the outputs that export stored.
    # These layers stay in float32 whatever `precision` and the preset say. Each maps to the reason.
    float32_layers: dict[str, str] = field(default_factory=dict)
    float32_state: list[str] = field(default_factory=list)  # This is the KV cache of such layers.
    compiled: bool = False  # This is true if the torch engine should compile it.
    # Only a sampler or a beam's graph has this list of the tokens that it never picks, which a kernel needs.
    banned_tokens: list[int] | None = None
    cpu_kernels: bool = False  # This is true if it calls the library of kernels that lies beside it.
    # If true, it only reads its state. It gives the new keys and values, and the caller appends them.
    gives_new_state: bool = False
    int8_layers: list[str] = field(default_factory=list)  # On `torch`, these have 8-bit weights.

    @property
    def is_paged(self) -> bool:
        return PAGE_TABLE in self.state

    @property
    def page_size(self) -> int:
        """The positions of a page, in a graph that is paged."""
        return int(self.state[self.cache_names[0]][1])

    @property
    def cache_names(self) -> list[str]:
        """Names the state that holds keys or values."""
        return [name for name in self.state if name != PAGE_TABLE]

    @property
    def updated_in_place(self) -> list[str]:
        return [] if self.gives_new_state else self.cache_names

    @property
    def all_outputs(self) -> list[str]:
        """Names the outputs that need memory of their own."""
        return [*self.outputs, *(map(updated, self.state) if self.gives_new_state else [])]

    @property
    def batch_axis(self) -> str:
        return str(next(iter(self.inputs.values()))[0])

    def state_precision(self, name: str) -> str:
        if name == PAGE_TABLE:
            return "int32"
        return "float32" if name in self.float32_state else self.precision

    def shape_of(self, name: str) -> list[int | range]:
        """Returns the lengths that the first profile allows for an input, without its batch axis."""
        profile = self.limits[0]
        return [
            range(profile[axis][MIN], profile[axis][MAX] + 1) if isinstance(axis, str) else axis
            for axis in self.inputs[name][1:]
        ]

    def axis_lengths(self, shapes: Mapping[str, tuple[int, ...]]) -> list[tuple[str, int]]:
        """Pairs each named axis with the length that it has in `shapes`, which may leave the state out."""
        given = self.inputs | {name: axes for name, axes in self.state.items() if name in shapes}
        return [
            (axis, length)
            for name, axes in given.items()
            for axis, length in zip(axes, shapes[name], strict=True)
            if isinstance(axis, str)
        ]

    def profile_for(self, shapes: Mapping[str, tuple[int, ...]]) -> int | None:
        """Returns the index of the first profile that allows these input shapes, or None if none does."""
        lengths = self.axis_lengths(shapes)
        for index, profile in enumerate(self.limits):
            if all(profile[axis][MIN] <= length <= profile[axis][MAX] for axis, length in lengths):
                return index
        return None
