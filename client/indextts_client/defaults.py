"""Reads the defaults that an operator gives the gateway or a voice, for clients that cannot send options."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from indextts_protocol.voices import DEFAULTS_NOTE

from .controls import CONTROLS, EMOTIONS
from .errors import InvalidRequest

EMOTION_FIELDS = {"instructions", "emo_vector", "emo_voice", "emo_alpha"}
Weight = Annotated[float, Field(ge=0, le=CONTROLS["emo_vector"].high)]


class Defaults(BaseModel):
    """Each field is None unless it was set."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)

    language: str | None = Field(default=None, min_length=2, max_length=35)
    speed: float | None = Field(default=None, ge=0.25, le=4)
    instructions: str | None = Field(default=None, min_length=1, max_length=int(CONTROLS["emo_text"].high))
    emo_vector: list[Weight] | None = Field(default=None, min_length=len(EMOTIONS), max_length=len(EMOTIONS))
    emo_voice: str | None = None
    emo_alpha: float | None = Field(default=None, ge=0, le=1)
    first_chunk_ms: int | None = Field(
        default=None, ge=CONTROLS["first_chunk_ms"].low, le=CONTROLS["first_chunk_ms"].high
    )
    stream: bool | None = None

    @classmethod
    def of(cls, values: Mapping[str, Any] | str) -> Self:
        """Takes the values by name, or as a JSON object."""
        try:
            return cls.model_validate_json(values) if isinstance(values, str) else cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, ("defaults", *first["loc"])))
            message = f"{place}: {first['msg']}; the names are {', '.join(cls.model_fields)}"
            raise InvalidRequest(message, "defaults") from None

    @classmethod
    def of_options(cls, options: Iterable[str]) -> Self:
        """Takes each as NAME=VALUE. An emotion's weights have commas between them, and no value is None."""
        values: dict[str, Any] = {}
        for name, equals, value in (option.partition("=") for option in options):
            if not equals:
                raise InvalidRequest(f"defaults must each be NAME=VALUE, not {name!r}", "defaults")
            values[name] = (
                (value.strip("[]").split(",") if name == "emo_vector" else value) if value else None
            )
        return cls.of(values)

    @classmethod
    def of_voice(cls, notes: Mapping[str, str]) -> Self:
        """Reads a voice's defaults. Its owner may use the note for something else, and unknown names pass."""
        with suppress(ValueError, AttributeError):
            values = json.loads(notes.get(DEFAULTS_NOTE, "{}"))
            return cls.of({name: value for name, value in values.items() if name in cls.model_fields})
        return cls()

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_none=True)

    def over(self, base: Self) -> Self:
        """Lays these defaults over `base`. An emotion replaces that of `base` as a whole."""
        replaced = EMOTION_FIELDS if self.given().keys() & EMOTION_FIELDS - {"emo_alpha"} else set()
        inherited = {name: value for name, value in base.given().items() if name not in replaced}
        return self.model_copy(update=inherited | self.given())
