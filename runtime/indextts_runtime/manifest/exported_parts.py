"""Reads how each part of a repository was exported, in any format version, and refuses the other versions.

The keys that are read here must keep their meaning, so that every release can say how to export a part again.
"""

import json
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ..errors import SetupError
from .discovery import manifest_paths
from .fine_tune import FineTune
from .manifests import FORMAT_VERSION, Source
from .type_check import check_type

TARGET_KEYS = ("engine", "precision", "device", "preset")
UNKNOWN_CHECKPOINT = "YOUR_CHECKPOINT"


@dataclass(frozen=True)
class ExportedPart:
    """Holds the options of `export` that made a part, as far as its manifest tells them."""

    root: Path
    path: Path  # This is its manifest.
    content: dict[str, Any]

    @classmethod
    def all_in(cls, root: Path) -> list[Self]:
        return [cls(root, path, json.loads(path.read_bytes())) for path in manifest_paths(root)]

    @property
    def format_version(self) -> object:
        return self.content.get("format_version")

    @property
    def is_indextts(self) -> bool:
        return self.path.parent == self.root

    @property
    def title(self) -> str:
        return f"IndexTTS-{self.model}" if self.is_indextts else self.path.parent.name

    @property
    def model(self) -> str:
        """Returns the value of `--model`. A companion's folder is named after it, and then its network."""
        return str(self.content.get("model")) if self.is_indextts else self.path.parent.name.partition("_")[0]

    @property
    def target(self) -> dict[str, str]:
        return {key: str(self.content[key]) for key in TARGET_KEYS if key in self.content}

    @property
    def source(self) -> Source | None:
        """Says where the weights came from. Format versions below 5 did not record it."""
        with suppress(KeyError, TypeError):
            check_type(source := Source(**self.content["source"]), Source, "source")
            return source
        return None

    @property
    def fine_tune(self) -> FineTune:
        with suppress(KeyError, TypeError):
            check_type(options := FineTune(**self.content["fine_tune"]), FineTune, "fine_tune")
            return options
        return FineTune()

    @property
    def heads(self) -> int | None:
        """Returns the value of `--heads`, which is the second axis of PersonaPlex's KV cache."""
        with suppress(LookupError, TypeError, ValueError):
            return int(self.content["graphs"]["depformer_step_0"]["state"]["keys_0"][1])
        return None

    @property
    def command(self) -> str:
        """Returns the shell command that exports the part again."""
        source = self.source or Source(UNKNOWN_CHECKPOINT, [])
        options = {"out": self.root.absolute(), "model": self.model, **self.target, "heads": self.heads}
        words = [f"--{name}={value}" for name, value in options.items() if value]
        words += ["--emotion-text"] if self.content.get("emotion_text") else []
        words += [f"--revision={revision}" for revision in source.revisions]
        words += [f"--checkpoint={source.checkpoint}"] if source.checkpoint else []
        return shlex.join(["indextts-triton", "export", *words, *self.fine_tune.arguments])


def check_format(root: Path) -> None:
    """Raises `SetupError` if any part has another format version, with the commands that export it again."""
    if parts := [part for part in ExportedPart.all_in(root) if part.format_version != FORMAT_VERSION]:
        found = ", ".join(f"{part.title} has version {part.format_version}" for part in parts)
        raise SetupError(
            f"another release exported {root}. This one serves only format version {FORMAT_VERSION}, "
            f"and {found}. {how_to_export_again(parts)}"
        )


def how_to_export_again(parts: list[ExportedPart]) -> str:
    lines = ["To export again, run:", *(f"  {part.command}" for part in parts)]
    if not all(part.source for part in parts):
        lines.append(
            f"Where the weights came from was not recorded. Replace {UNKNOWN_CHECKPOINT} with the checkpoint "
            "that you exported. If export downloaded the official weights, leave out --checkpoint, and add "
            "any --revision that you gave."
        )
    return "\n".join(lines)
