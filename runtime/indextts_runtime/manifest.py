"""All that the runtime knows of a checkpoint. Export writes it last, so it marks a complete part.

A repository has one or more parts, each exported by itself: IndexTTS, and companions.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from .errors import SetupError

MANIFEST_NAME = "manifest.json"
COMPANION_NAME = "companion.json"
FORMAT = "indextts-triton repository"
FORMAT_VERSION = 2
# Version 2 only added fields, and their defaults say what version 1 meant.
READABLE_VERSIONS = (1, 2)


@dataclass(frozen=True)
class TextFacts:
    tokenizer: str
    vocabulary: str
    max_tokens: int  # In one segment, without the start and stop ids.


@dataclass(frozen=True)
class TalkerFacts:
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
class S2MelFacts:
    frames_per_code: int  # Semantic frames, of which there are 50 a second.
    codebook: int  # Codes that have a sound.
    vocoder_reach: int  # Mel frames on either side that can change a sample.
    steps: int  # Of the flow solver, where a request does not say.
    guide_every: int  # Of so many steps, the first measures the guidance and the others reuse it.


@dataclass(frozen=True)
class GraphFacts:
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


@dataclass(frozen=True)
class PartManifest:
    """Describes graphs that were exported together. Paths are relative to the repository, so it can move."""

    FORMAT: ClassVar[str]
    SECTIONS: ClassVar[Mapping[str, type]] = {}

    model: str
    origin: str
    engine: str
    precision: str
    device: str  # Where it runs unless `serve` is told otherwise.
    preset: str
    graphs: dict[str, GraphFacts]
    files: dict[str, int]  # Sizes in bytes.

    @property
    def title(self) -> str:
        return self.model

    def _write(self, path: Path) -> None:
        content = {"format": self.FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def _read(cls, root: Path, path: Path) -> Self:
        """Also checks that every file is there at its full size, as after an interrupted copy it is not."""
        if not _has_format(path, cls.FORMAT):
            raise SetupError(
                f"{root} is not an exported repository: it has no valid {path.relative_to(root)}. "
                f"Make one with `indextts-triton export --out {root}`."
            )
        content = json.loads(path.read_bytes())
        del content["format"]
        if (found := content.pop("format_version", None)) not in READABLE_VERSIONS:
            raise SetupError(
                f"{path.parent} has format version {found}, and this release reads versions up to "
                f"{FORMAT_VERSION}. Upgrade indextts-triton, or export again."
            )
        try:
            content["graphs"] = {name: GraphFacts(**facts) for name, facts in content["graphs"].items()}
            manifest = cls(**content | {name: facts(**content[name]) for name, facts in cls.SECTIONS.items()})
        except (KeyError, TypeError) as error:
            raise SetupError(f"{path} is damaged ({error}). Export again.") from error
        for name, size in manifest.files.items():
            if not (root / name).is_file() or (root / name).stat().st_size != size:
                raise SetupError(f"{root / name} is missing or has the wrong size. Copy or export it again.")
        return manifest


@dataclass(frozen=True)
class Manifest(PartManifest):
    """IndexTTS, whose `model` is its version."""

    FORMAT = FORMAT
    SECTIONS: ClassVar[Mapping[str, type]] = {"text": TextFacts, "talker": TalkerFacts, "s2mel": S2MelFacts}

    text: TextFacts
    talker: TalkerFacts
    s2mel: S2MelFacts
    emotion_text: bool  # Whether it has the `emotion_text` model.
    # The relative error that the precision and the preset gave in export's rehearsal, by what was compared.
    cost: dict[str, float] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"IndexTTS-{self.model}"

    def save(self, root: Path) -> None:
        self._write(root / MANIFEST_NAME)

    @classmethod
    def load(cls, root: Path) -> Self:
        return cls._read(root, root / MANIFEST_NAME)


@dataclass(frozen=True)
class CompanionManifest(PartManifest):
    """A Triton model from another system. Its folder holds all of it, this manifest too."""

    FORMAT = "indextts-triton companion"

    sizes: dict[str, int]  # Those that the graphs' shapes do not tell.
    workspace_mb: int  # Working memory on a GPU.

    def save(self, root: Path) -> None:
        self._write(root / self.model / COMPANION_NAME)

    @classmethod
    def load(cls, root: Path, model: str) -> Self:
        return cls._read(root, root / model / COMPANION_NAME)


def manifest_paths(root: Path) -> list[Path]:
    """Of every part that is there, IndexTTS first."""
    own = [root / MANIFEST_NAME] if has_indextts(root) else []
    companions = sorted(root.glob(f"*/{COMPANION_NAME}"))
    return own + [path for path in companions if _has_format(path, CompanionManifest.FORMAT)]


def load_manifest(root: Path, path: Path) -> PartManifest:
    return Manifest.load(root) if path.parent == root else CompanionManifest.load(root, path.parent.name)


def load_manifests(root: Path) -> list[PartManifest]:
    paths = manifest_paths(root) or [root / MANIFEST_NAME]  # With none, loading says what to do.
    return [load_manifest(root, path) for path in paths]


def has_indextts(root: Path) -> bool:
    return _has_format(root / MANIFEST_NAME, FORMAT)


def is_repository(root: Path) -> bool:
    return bool(manifest_paths(root))


def _has_format(path: Path, name: str) -> bool:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(content, dict) and content.get("format") == name
