"""Works out what a <voice>, <prosody>, <emotion> or <mstts:express-as> asks of the text inside it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from ..table import EMOTIONS, MAX_EMOTION_SUM, TABLE
from .emotions import weights_of
from .ssml import EXPRESS_AS, Tag

RATES = {"x-slow": 0.6, "slow": 0.8, "medium": 1.0, "default": 1.0, "fast": 1.25, "x-fast": 1.6}
VOLUMES_DB = {"x-soft": -12, "soft": -6, "medium": 0, "default": 0, "loud": 3, "x-loud": 6}
MOST_RATE, MOST_GAIN = 100, 10  # These only keep nested changes finite.
AMOUNT = re.compile(r"(?P<sign>[-+]?)(?P<number>\d{1,4}(?:\.\d*)?|\.\d+) ?(?P<unit>%|db|x|)", re.ASCII)
LONGEST_QUOTED = 60


@dataclass(frozen=True)
class Emotion:
    """At most one source is set. With none, the strength is for the request's own emotion."""

    weights: tuple[float, ...] | None = None
    description: str | None = None
    voice: str | None = None
    strength: float | None = None

    @property
    def has_source(self) -> bool:
        return bool(self.weights or self.description or self.voice)


@dataclass(frozen=True)
class Direction:
    """How a part of a text is to be spoken. What it leaves open is as the request says."""

    voice: str | None = None
    emotion: Emotion = Emotion()
    rate: float = 1.0
    gain: float = 1.0

    @classmethod
    def read(cls, values: dict[str, Any]) -> Self:
        """Undoes `asdict` and a trip through JSON."""
        weights = values["emotion"]["weights"]
        emotion = Emotion(**values["emotion"] | {"weights": weights and tuple(weights)})
        return cls(values["voice"], emotion, values["rate"], values["gain"])


def directed(outer: Direction, tag: Tag, warnings: list[str]) -> Direction:
    """Returns the direction inside an element. Each attribute that has no effect gets a warning."""
    direction, readers = outer, READERS[tag.name]
    # A source of emotion comes before its strength, and of several sources the first counts.
    has_source = False
    for name in [name for name in readers if name in tag.attributes]:
        try:
            if has_source and name in EMOTION_SOURCES:
                raise ValueError("the element has another source of emotion")
            has_source |= name in EMOTION_SOURCES
            direction = readers[name](direction, tag.attributes[name])
        except ValueError as reason:
            warnings.append(not_used(tag, name, str(reason)))
            if name in EMOTION_SOURCES and direction == outer:
                break  # Its strength is not meant for the emotion around it.
    unread = [name for name in tag.attributes if name not in readers and not name.startswith("xml")]
    warnings += (not_used(tag, name, f"only {_listed(list(readers))} can be set") for name in unread)
    return direction


def not_used(tag: Tag, attribute: str, reason: str) -> str:
    value = tag.attributes[attribute][:LONGEST_QUOTED]
    return f'<{tag.name} {attribute[:LONGEST_QUOTED]}="{value}"> is not used: {reason}'


def _listed(words: list[str], joiner: str = "and") -> str:
    return f"{', '.join(words[:-1])} {joiner} {words[-1]}" if words[1:] else words[0]


def _given(value: str) -> str:
    if not value:
        raise ValueError("it is empty")
    return value


def _amount(value: str, units: tuple[str, ...], advice: str) -> tuple[float, str, bool]:
    """Returns the number, its unit, and whether it has a sign, which makes it a change."""
    found = AMOUNT.fullmatch(value.lower().replace("−", "-").replace(",", "."))
    if not found or found["unit"] not in units:
        raise ValueError(advice)
    return float(found["sign"] + found["number"]), found["unit"], bool(found["sign"])


def _rate(outer: Direction, value: str) -> Direction:
    if value.lower() in RATES:
        return replace(outer, rate=RATES[value.lower()])
    advice = f"write a factor such as 1.2, 120% or +20%, or {_listed(list(RATES), 'or')}"
    number, unit, is_change = _amount(value, ("%", "x", ""), advice)
    if unit == "%":
        # To Azure 30% is a change, and to the standard a factor, but one too slow to be meant.
        number, is_change = number / 100, is_change or number < 50
    if (factor := number + is_change) <= 0:
        raise ValueError(advice)
    return replace(outer, rate=min(max(outer.rate * factor, 1 / MOST_RATE), MOST_RATE))


def _volume(outer: Direction, value: str) -> Direction:
    if (level := value.lower()) == "silent" or level in VOLUMES_DB:
        return replace(outer, gain=10 ** (VOLUMES_DB[level] / 20) if level in VOLUMES_DB else 0.0)
    advice = (
        f"write a change of at most +20dB, such as -6dB or +50%, or silent, {_listed(list(VOLUMES_DB), 'or')}"
    )
    number, unit, is_change = _amount(value, ("db", "%", ""), advice)
    # Without a unit it is on Azure's scale, where 100 is usual.
    factor = 10 ** (min(number, 40) / 20) if unit == "db" else number / 100 + is_change
    if factor < 0 or outer.gain * factor > MOST_GAIN:
        raise ValueError(advice)
    return replace(outer, gain=outer.gain * factor)


def _name(outer: Direction, value: str) -> Direction:
    if (weights := weights_of(value)) is None:
        raise ValueError(f"the emotions are {_listed([*EMOTIONS, 'neutral'])}")
    return replace(outer, emotion=Emotion(weights))


def _weights(outer: Direction, value: str) -> Direction:
    """Takes all eight numbers, or some by name, as in `sad=0.5 afraid=0.2`."""
    high = TABLE["emo_vector"].high
    advice = f"write {len(EMOTIONS)} numbers from 0 to {high}, or some by name, such as sad=0.5 afraid=0.2"
    parts = re.findall(r"[^\s,;:=\[\]]+", value.lower())
    named = dict(zip(parts[::2], parts[1::2], strict=False))
    if parts and 2 * len(named) == len(parts) and named.keys() <= set(EMOTIONS):
        parts = [named.get(emotion, "0") for emotion in EMOTIONS]
    weights = tuple(_amount(part, ("",), advice)[0] for part in parts)
    if len(weights) != len(EMOTIONS) or not all(0 <= weight <= high for weight in weights):
        raise ValueError(advice)
    return replace(outer, emotion=Emotion(weights))


def _description(outer: Direction, value: str) -> Direction:
    if len(_given(value)) > (most := TABLE["emo_text"].high):
        raise ValueError(f"it may have at most {most:,} characters")
    return replace(outer, emotion=Emotion(description=value))


def _strength(outer: Direction, value: str) -> Direction:
    number, unit, _ = _amount(value, ("%", ""), advice := "write a number from 0 to 1")
    if not 0 <= (strength := number / 100 if unit else number) <= 1:
        raise ValueError(advice)
    return replace(outer, emotion=replace(outer.emotion, strength=strength))


def _degree(outer: Direction, value: str) -> Direction:
    """Azure's degree goes up to 2, which here gives the emotion all the weight."""
    degree, _, _ = _amount(value, ("",), advice := "write a number from 0 to 2")
    if not 0 <= degree <= 2:
        raise ValueError(advice)
    if degree <= 1 or not outer.emotion.weights:
        return replace(outer, emotion=replace(outer.emotion, strength=min(degree, 1)))
    scale = 1 + (degree - 1) * (1 / MAX_EMOTION_SUM - 1)
    most = TABLE["emo_vector"].high
    return replace(
        outer, emotion=Emotion(tuple(min(round(each * scale, 4), most) for each in outer.emotion.weights))
    )


READERS: dict[str, dict[str, Callable[[Direction, str], Direction]]] = {
    "voice": {"name": lambda outer, name: replace(outer, voice=_given(name))},
    "prosody": {"rate": _rate, "volume": _volume},
    "emotion": {
        "name": _name,
        "weights": _weights,
        "description": _description,
        "voice": lambda outer, name: replace(outer, emotion=Emotion(voice=_given(name))),
        "strength": _strength,
    },
    EXPRESS_AS: {"style": _name, "styledegree": _degree},
}
EMOTION_SOURCES = {"name", "weights", "description", "voice", "style"}
