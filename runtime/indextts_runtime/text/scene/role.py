"""What the front end tells `tts` of each segment of a scene."""

import json
from dataclasses import asdict, dataclass, field
from typing import Self

from indextts_protocol.direction.elements import Direction


@dataclass(frozen=True)
class Role:
    """Says how one segment is spoken. One that `continues` is the rest of a sentence, directed otherwise."""

    language: str
    language_row: int
    direction: Direction = field(default_factory=Direction)
    continues: bool = False

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, content: str) -> Self:
        values = json.loads(content)
        return cls(**values | {"direction": Direction.read(values["direction"])})
