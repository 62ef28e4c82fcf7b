"""Reads and writes manifests, which hold all that the runtime knows of a checkpoint.

A repository has one or more parts, each exported by itself: IndexTTS, and companions. Export writes a
part's manifest last, so a manifest marks a complete part.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from ..errors import SetupError
from .specs import GraphLimits, GraphSpec, S2MelSpec, TalkerSpec, TextSpec
from .type_check import check_type

MANIFEST_NAME = "manifest.json"
OPTIONAL_MANIFEST_NAME = "companion.json"
FORMAT = "indextts-triton repository"
FORMAT_VERSION = 4
# Each version only added fields, and their defaults say what the earlier ones meant.
READABLE_VERSIONS = (1, 2, 3, 4)


@dataclass(frozen=True)
class PartManifest:
    """Describes graphs that were exported together. Paths are relative to the repository, so it can move."""

    FORMAT: ClassVar[str]
    SECTIONS: ClassVar[Mapping[str, type]] = {}

    model: str
    fingerprint: str  # This is export's hash of the checkpoint, the options and the exporter's code.
    engine: str
    precision: str
    device: str  # The part runs here unless `serve` is told otherwise.
    preset: str
    graphs: dict[str, GraphSpec]
    files: dict[str, int]  # bytes, by path

    @property
    def title(self) -> str:
        return self.model

    def _write(self, path: Path) -> None:
        content = {"format": self.FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}
        path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def _read(cls, root: Path, path: Path) -> Self:
        """Reads a manifest, and checks its files' sizes, which reveals an interrupted copy."""
        if not has_format(path, cls.FORMAT):
            raise SetupError(
                f"{root} is not an exported repository: it has no valid {path.relative_to(root)}. "
                f"Make one with `indextts-triton export --out {root}`."
            )
        content = json.loads(path.read_bytes())
        del content["format"]
        version = content.pop("format_version", None)
        if version not in READABLE_VERSIONS:
            raise SetupError(
                f"{path.parent} has format version {version}, and this release reads versions up to "
                f"{FORMAT_VERSION}. Upgrade indextts-triton, or export again."
            )
        try:
            content["graphs"] = {name: GraphSpec(**spec) for name, spec in content["graphs"].items()}
            for name, section_type in cls.SECTIONS.items():
                if name in content:
                    content[name] = section_type(**content[name])
            manifest = cls(**content)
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
        "text": TextSpec,
        "talker": TalkerSpec,
        "s2mel": S2MelSpec,
        "limits": GraphLimits,
    }

    text: TextSpec
    talker: TalkerSpec
    s2mel: S2MelSpec
    emotion_text: bool  # This is true if the `emotion_text` model was exported.
    # Export's rehearsal measured these relative errors for the precision and the preset, by what it compared.
    cost: dict[str, float] = field(default_factory=dict)
    limits: GraphLimits = field(default_factory=GraphLimits)
    # For `fastest`, this is the mel's error with each shortcut that export tried. `s2mel` has those it kept.
    shortcut_costs: dict[str, float] = field(default_factory=dict)
    weights: str = ""  # Unlike `fingerprint`, this digest is the same in every export of a checkpoint.

    @property
    def title(self) -> str:
        return f"IndexTTS-{self.model}"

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


def has_format(path: Path, name: str) -> bool:
    """Tells whether `path` is a JSON object whose `format` is `name`."""
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(content, dict) and content.get("format") == name
