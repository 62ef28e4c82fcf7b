"""Defines the standard request: a 5 s voice, 125 codes and one beam."""

import wave
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from indextts_runtime.audio.features import SAMPLE_RATE

TEXT = "The morning train left the station on time, and nobody on board was surprised."
CODES = 125
LEAST_SPEECH_SECONDS = 4.9  # With less, the talker has stopped early and the work is not the same.
FLOW_ENCODER_TOKENS = 375  # For Chatterbox, these are 10 s of voice and 5 s to speak.
VOICE_SECONDS = 5
LONG_VOICE_SECONDS = 15
KEEP_TALKING = 0.01  # This `repetition_penalty` rewards repeating, which keeps the stop code away.
FIRST_AUDIO = "first audio"  # A stream reports this time among those of its stages.
WORK = Path("build/bench")
ROOT = Path(__file__).parents[1]
SAMPLE_VOICE = ROOT / "model_repository/tts/1/default_voice.wav"


@dataclass(frozen=True)
class Workload:
    """What a contender is to speak. Random weights seldom stop, so each sentence is cut off at `codes`."""

    voice: str
    text: str = TEXT
    codes: int = CODES
    steps: int = 0  # With 0, the contender takes its usual number of flow steps.
    sentences: int = 1
    clients: int = 1
    streamed: bool = False


def voice(number: int = 0, seconds: int = VOICE_SECONDS) -> str:
    """Writes a clip and returns its path. Each number gives other samples, which no cache has seen."""
    with wave.open(str(SAMPLE_VOICE)) as sample:
        samples = np.frombuffer(sample.readframes(sample.getnframes()), "<i2")
    path = WORK / f"voice-{number}-{seconds}s.wav"
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as clip:
        clip.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        clip.writeframes(np.resize(np.roll(samples, number), seconds * SAMPLE_RATE).tobytes())
    return str(path.resolve())
