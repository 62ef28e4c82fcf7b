"""What a server says of itself when `tts` is called with the request parameter `describe`."""

import json
from dataclasses import asdict, dataclass
from typing import Self


@dataclass(frozen=True)
class Description:
    """A server's release, the name of its weights and preset, its limits, and its default voice."""

    release: str
    model: str
    limits: dict[str, float]
    default_voice: str = ""  # This is the SHA-256 of the clip.

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, content: str | bytes) -> Self:
        values = json.loads(content)
        return cls(values["release"], values["model"], values["limits"], values["default_voice"])

    def is_at_least(self, release: str) -> bool:
        return list(map(int, self.release.split("."))) >= list(map(int, release.split(".")))
