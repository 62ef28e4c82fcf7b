"""Defines the section of a manifest that says what was laid over the base model."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

LETTER_CASES = ("upper", "lower", "keep")
TRADITIONAL_CHINESE = "zh-hant"  # A checkpoint that declares this speaks `zh`, which is then not simplified.
# A file or folder of such a name says nothing, so the folder around it names the fine-tune.
GENERIC_NAME = re.compile(
    r"adapter(_model)?|best|checkpoints?([-_]?\d+)?|final|gpt|latest|model|bpe|tokenizer"
)


@dataclass(frozen=True)
class FineTune:
    """Holds the options of `export` that make a fine-tune. A file is a path, or a name on the hub."""

    gpt: str = ""
    tokenizer: str = ""
    adapters: list[str] = field(default_factory=list)
    strengths: list[float] = field(default_factory=list)
    alpha: float | None = None
    languages: list[str] = field(default_factory=list)
    letter_case: str = ""

    @property
    def names(self) -> list[str]:
        """Returns a short name for the talker's file and for each adapter, without their paths."""
        files = list(filter(None, [self.gpt, *self.adapters])) or list(filter(None, [self.tokenizer]))
        return list(dict.fromkeys(map(_short_name, files)))

    @property
    def arguments(self) -> list[str]:
        values = {
            "gpt": [self.gpt],
            "tokenizer": [self.tokenizer],
            "adapter": self.adapters,
            "adapter-strength": list(map(str, self.strengths)),
            "adapter-alpha": [] if self.alpha is None else [str(self.alpha)],
            "languages": [",".join(self.languages)],
            "letter-case": [self.letter_case],
        }
        return [f"--{option}={value}" for option, given in values.items() for value in given if value]


def _short_name(file: str) -> str:
    path = PurePosixPath(re.sub("@[0-9a-f]{40}$", "", file))
    names = [path.stem.removesuffix(".s2mel"), *(folder.name for folder in path.parents)]
    return next((name for name in names if name and not GENERIC_NAME.fullmatch(name)), path.stem)
