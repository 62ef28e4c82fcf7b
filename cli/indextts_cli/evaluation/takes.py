"""Gets the audio that is judged, from a server or from a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path

import av
import numpy as np
import soxr

from indextts_client import Client, InvalidRequest, Speech
from indextts_client.audio.formats import MODEL_RATE

from ..errors import CommandError
from .cases import Case
from .settings import BASE, Setting

JUDGE_RATE = 16000


@dataclass(frozen=True, eq=False)
class Take:
    """The audio of one sentence.

    `joins` are the samples at which a stream's later chunks begin. `cut_off` says that a segment reached
    `max_mel_tokens`.
    """

    samples: np.ndarray
    rate: int
    joins: list[int] = field(default_factory=list)
    cut_off: bool = False

    def for_judges(self) -> np.ndarray:
        """Returns the samples at the judging models' rate, padded to fill their shortest window."""
        samples = soxr.resample(self.samples, self.rate, JUDGE_RATE)
        return np.pad(samples, (0, max(0, JUDGE_RATE - len(samples))))


def with_languages(cases: list[Case], setting: Setting, client: Client) -> list[Case]:
    """Gives each line the language in which this server reads it."""
    found = []
    for case in cases:
        with _naming_the_line(case, setting):
            language = client.read(case.text, lang=setting.controls.get("lang")).language
        found.append(replace(case, language=language))
    return found


def spoken(cases: list[Case], setting: Setting, client: Client) -> Iterator[Take]:
    for case in cases:
        controls = {"ref_audio": case.voice, **setting.controls}
        if setting.name == BASE and case.language:
            controls["lang"] = _nearest_language(case, client)
        with _naming_the_line(case, setting):
            if setting.stream:
                with client.stream(case.text, **controls) as stream:
                    chunks = list(stream)
            else:
                chunks = [client.speak(case.text, **controls)]
        speech = Speech.join(chunks)
        joins = list(accumulate(len(chunk.samples) for chunk in chunks[:-1]))
        cut_off = any(segment.finish_reason == "length" for segment in speech.segments)
        yield Take(speech.samples, speech.sample_rate, joins, cut_off)


def _nearest_language(case: Case, client: Client) -> str:
    """A base may refuse its fine-tune's language, and then makes what it can of the text."""
    try:
        return client.read(case.text, lang=case.language).language
    except InvalidRequest:
        return "auto"


@contextmanager
def _naming_the_line(case: Case, setting: Setting) -> Iterator[None]:
    try:
        yield
    except InvalidRequest as error:
        raise CommandError(f"setting {setting.name}, line {case.name}: {error}") from error


def read_clip(path: Path) -> Take:
    resampler = av.AudioResampler("flt", "mono", MODEL_RATE)
    try:
        with path.open("rb") as file, av.open(file, "r") as container:
            decoded = [*container.decode(audio=0), None]  # None flushes the resampler.
            frames = [resampled for frame in decoded for resampled in resampler.resample(frame)]
        return Take(np.concatenate([frame.to_ndarray()[0] for frame in frames]), MODEL_RATE)
    except (av.FFmpegError, IndexError, ValueError) as error:
        raise CommandError(f"{path} cannot be read as audio") from error
