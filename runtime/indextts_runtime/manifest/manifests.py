"""Reads and writes manifests, which hold all that the runtime knows of a checkpoint.

A repository has one or more parts, each exported by itself: IndexTTS, and the optional parts, which are the
aligner and the companions. Export writes a part's manifest last, so a manifest marks a complete part.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from ..errors import SetupError
from .fine_tune import FineTune
from .specs import GraphLimits, GraphSpec, S2MelSpec, TalkerSpec, TextSpec
from .type_check import check_type

MANIFEST_NAME = "manifest.json"
OPTIONAL_MANIFEST_NAME = "companion.json"
FORMAT = "indextts-triton repository"
# Only this version is served. It rises with any change to a manifest's keys or to model_repository/.
FORMAT_VERSION = 5


@dataclass(frozen=True)
class Source:
    """Holds the options of `export` that find a part's weights."""

    checkpoint: str  # This is an absolute path, or empty if the official weights were downloaded.
    revisions: list[str]


@dataclass(frozen=True)
class PartManifest:
    """Describes graphs that were exported together. Paths are relative to the repository, so it can move."""

    FORMAT: ClassVar[str]
    SECTIONS: ClassVar[Mapping[str, type]] = {"source": Source}

    model: str
    fingerprint: str  # This is export's hash of the checkpoint, the options and the exporter's code.
    exporter: str  # This is the hash of that code alone.
    source: Source
    engine: str
    precision: str
    device: str  # The part runs here unless `serve` is told otherwise.
    preset: str
    graphs: dict[str, GraphSpec]
    files: dict[str, int]  # bytes, by path
    editable_files: dict[str, str]  # A user may change these. Each maps to its digest at export.

    @property
    def title(self) -> str:
        return self.model

    def _write(self, path: Path) -> None:
        content = {"format": self.FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def _read(cls, root: Path, path: Path) -> Self:
        """Reads a manifest, and checks its files' sizes, which reveals an interrupted copy."""
        content = read_as(path, cls.FORMAT)
        if not content:
            raise SetupError(
                f"{root} is not an exported repository: it has no valid {path.relative_to(root)}. "
                f"Make one with `indextts-triton export --out {root}`."
            )
        del content["format"]
        if (version := content.pop("format_version", None)) != FORMAT_VERSION:
            raise SetupError(f"{path} has format version {version}, not {FORMAT_VERSION}. Export again.")
        try:
            content["graphs"] = {name: GraphSpec(**spec) for name, spec in content["graphs"].items()}
            manifest = cls(**content | {name: kind(**content[name]) for name, kind in cls.SECTIONS.items()})
            check_type(manifest, cls, path.stem)
        except (AttributeError, KeyError, TypeError) as error:
            raise SetupError(f"{path} is damaged ({error}). Export again.") from error
        for name, size in manifest.files.items():
            if not (root / name).is_file() or (root / name).stat().st_size != size:
                raise SetupError(f"{root / name} is missing or has the wrong size. Copy or export it again.")
        return manifest


@dataclass(frozen=True)
class Manifest(PartManifest):
    """Describes the IndexTTS part of a repository. Its `model` is the version of IndexTTS."""

    FORMAT = FORMAT
    SECTIONS: ClassVar[Mapping[str, type]] = {
        **PartManifest.SECTIONS,
        "text": TextSpec,
        "talker": TalkerSpec,
        "s2mel": S2MelSpec,
        "limits": GraphLimits,
        "fine_tune": FineTune,
    }

    text: TextSpec
    talker: TalkerSpec
    s2mel: S2MelSpec
    emotion_text: bool  # This is true if the `emotion_text` model was exported.
    # Export's rehearsal measured these relative errors for the precision and the preset, by what it compared.
    cost: dict[str, float]
    limits: GraphLimits
    # For `fastest`, this is the mel's error with each shortcut that export tried. `s2mel` has those it kept.
    shortcut_costs: dict[str, float]
    weights: str  # Unlike `fingerprint`, this digest is the same in every export of a checkpoint.
    fine_tune: FineTune = field(default_factory=FineTune)

    @property
    def title(self) -> str:
        return " + ".join([f"IndexTTS-{self.model}", *self.fine_tune.names])

    def save(self, root: Path) -> None:
        self._write(root / MANIFEST_NAME)

    @classmethod
    def load(cls, root: Path) -> Self:
        return cls._read(root, root / MANIFEST_NAME)


@dataclass(frozen=True)
class OptionalManifest(PartManifest):
    """Describes the aligner or a companion: one Triton model, whose folder holds this and all its files."""

    FORMAT = "indextts-triton companion"

    sizes: dict[str, int]  # These are the sizes that the graphs' shapes do not tell.
    workspace_mb: int  # It needs this much working memory on a GPU.

    def save(self, root: Path) -> None:
        self._write(root / self.model / OPTIONAL_MANIFEST_NAME)

    @classmethod
    def load(cls, root: Path, model: str) -> Self:
        return cls._read(root, root / model / OPTIONAL_MANIFEST_NAME)


def read_as(path: Path, format_name: str) -> dict[str, Any]:
    """Returns the JSON object at `path` if it has this `format`, and otherwise an empty one."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) and content.get("format") == format_name else {}
