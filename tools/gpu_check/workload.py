"""Lists the mixed requests that the server gets at once."""

from dataclasses import dataclass
from typing import Any

from testkit.conformance.kit import Case, clip, load_cases

SHORT = "Good morning."
LONG = "We met by the old bridge and walked to the market. It was closed. So we went home and made some tea."
EMOTIONS = [0.6, 0, 0, 0.1, 0, 0, 0.2, 0]
VOICE_NAME = "second"
COMMON = {"text_normalization": False, "max_text_tokens_per_segment": 24, "max_mel_tokens": 40}
# It has so many segments that no card finishes it before the cancellation arrives.
ENDLESS = COMMON | {"text": " ".join([SHORT] * 400), "seed": 1, "max_mel_tokens": 10, "diffusion_steps": 2}
INVALID = COMMON | {"text": SHORT, "temperature": -1}


@dataclass(frozen=True)
class SpeechRequest:
    """A request to `tts` or `tts_stream`, with the name that it has in the report."""

    name: str
    model: str
    values: dict[str, Any]
    case: Case | None = None  # The result must match this case's recordings.


def mixed_requests(checkpoint: str | None, slots: int) -> list[SpeechRequest]:
    """Lists the requests. `checkpoint` names the recordings, if any. A beam takes one of the `slots`."""
    cases = load_cases(checkpoint, beams=True).values() if checkpoint else []
    voice_a, voice_b, emotion = clip("voice_a"), clip("voice_b"), clip("emotion")
    # The numbers of steps differ, so rows join and leave the solver's batch at different times.
    whole = {
        "sampled": {"text": LONG, "ref_audio": voice_a, "diffusion_steps": 7},
        "short, default voice": {"text": SHORT, "max_mel_tokens": 5, "diffusion_steps": 9},
        "three beams": {
            "text": SHORT,
            "ref_audio": voice_b,
            "num_beams": min(3, slots),
            "diffusion_steps": 5,
        },
        "emotion clip, unguided": {"text": SHORT, "voice": VOICE_NAME, "emo_audio": emotion, "cfg_rate": 0},
        "long, greedy": {
            "text": LONG,
            "ref_audio": voice_b,
            "temperature": 0,
            "max_text_tokens_per_segment": 120,
            "max_mel_tokens": 100,
            "diffusion_steps": 4,
        },
    }
    streamed = {
        "stream": {"text": LONG, "ref_audio": voice_b, "first_chunk_ms": 200, "diffusion_steps": 3},
        "stream, emotion vector": {
            "text": SHORT,
            "ref_audio": voice_a,
            "emo_vector": EMOTIONS,
            "temperature": 0,
        },
    }
    requests = [
        SpeechRequest(f"recorded {case.name}", "tts", case.inputs, case)
        for case in cases
        if case.request["num_beams"] <= slots
    ]
    for model, named in {"tts": whole, "tts_stream": streamed}.items():
        for name, values in named.items():
            requests.append(SpeechRequest(name, model, COMMON | {"seed": len(requests)} | values))
    return requests
