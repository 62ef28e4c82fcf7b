"""The label that says that speech is synthetic: a tag in the file's metadata, and a tone."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from ..errors import InvalidRequest

TAG = "AIGC"
MAX_PROVIDER_CHARACTERS = 100
OPTIONS = ("tone", "wav-streams", "off")


@dataclass(frozen=True)
class Label:
    """Says who provides the speech, and how to mark it besides the usual tag.

    A WAV stream could have its tag only ahead of the samples, where a player that skips the usual 44 bytes
    would play it. So it has one only with `in_wav_streams`.
    """

    provider: str = "indextts-triton"
    tone: bool = False
    in_wav_streams: bool = False

    def __post_init__(self) -> None:
        if not (0 < len(self.provider.strip()) <= MAX_PROVIDER_CHARACTERS and self.provider.isprintable()):
            message = f"provider must be 1 to {MAX_PROVIDER_CHARACTERS} printable characters"
            raise InvalidRequest(message, "provider")

    @classmethod
    def of_options(cls, provider: str, options: Collection[str]) -> Self | None:
        """Takes the values of --provider and --label."""
        if unknown := set(options) - set(OPTIONS):
            raise InvalidRequest(f"label must be {', '.join(OPTIONS)}, not {min(unknown)!r}", "label")
        if "off" in options:
            return None
        return cls(provider or cls.provider, "tone" in options, "wav-streams" in options)

    def fields(self, content_id: str) -> dict[str, str]:
        """These are the fields that GB 45438-2025 is reported to name. A `Label` of 1 means "generated"."""
        known = {"Label": "1", "ContentProducer": self.provider, "ProduceID": content_id}
        unused = ("ReservedCode1", "ContentPropagator", "PropagateID", "ReservedCode2")
        return known | dict.fromkeys(unused, "")

    def text(self, content_id: str) -> str:
        return json.dumps(self.fields(content_id), ensure_ascii=False, separators=(",", ":"))
