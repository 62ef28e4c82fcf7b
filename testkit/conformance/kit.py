"""Reads the conformance kit: the cases, what the official code computed for them, and the tolerances."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

KIT = Path(__file__).with_name("data")
TINY = ["tiny-2.5", "tiny-2.0"]
FULL = ["full-2.5", "full-2.0"]

# Relative L2 limits: for a stage alone, fed the recorded inputs, and for a run chained from the WAV file.
ALONE = 5e-5
CHAINED = {
    "audio_16k": 5e-5,
    "w2v_input": 1e-3,
    "w2v_features": 1e-3,
    "s_ref": 5e-5,
    "fbank": 5e-4,
    "style": 1e-4,
    "ref_mel": 5e-5,
    "prompt_condition": 1e-3,
    "speaker_latents": 1e-3,
    "emotion_vector": 1e-3,
    "prefill": 1e-3,
    "logits": 1e-3,
    "top_logits": 1e-3,
    "latents": 1e-3,
    "semantic": 1e-3,
    "condition": 1e-3,
    "estimator_first": 5e-4,
    "mel": 5e-4,
    "waveform": 5e-4,
}
# Half precision is checked stage by stage, with the recorded codes forced, so that one flip cannot spread.
# A format's limit is 16 times its machine epsilon.
HALF = {"float16": 16 * 2**-10, "bfloat16": 16 * 2**-7}


# The companions' limits are on the largest absolute difference, of `mu` and of `logits`.
MU = {"float32": 2e-4, "float16": 0.03, "bfloat16": 0.15}
LOGITS = {"float32": 2e-4, "float16": 0.03, "bfloat16": 0.3}


def limit(name, precision="float32", alone=True):
    if precision != "float32":
        return HALF[precision]
    return ALONE if alone else CHAINED.get(name.split(".")[-1], 0)


def clip(name):
    return (KIT / "audio" / f"{name}.wav").read_bytes()


def error(actual, expected):
    assert actual.shape == expected.shape
    expected = expected.astype(np.float64)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@dataclass
class Case:
    """Holds one conformance case: its request, and what the official code made of it."""

    checkpoint: str
    name: str
    request: dict
    observed: dict

    @cached_property
    def recorded(self):
        return dict(np.load(KIT / "recordings" / self.checkpoint / f"{self.name}.npz"))

    @property
    def inputs(self):
        """The case as inputs of `tts`."""
        request = self.request
        same = ["text", "lang", "duration_factor", "emo_vector", "emo_alpha", "interval_silence", "seed"]
        same += ["max_text_tokens_per_segment", "max_mel_tokens", "repetition_penalty", "num_beams"]
        inputs = {name: request[name] for name in same if request.get(name) is not None}
        inputs["ref_audio"] = (KIT / request["voice"]).read_bytes()
        if request["emo_audio"]:
            inputs["emo_audio"] = (KIT / request["emo_audio"]).read_bytes()
        return inputs | {"temperature": 0, "fade_ms": 0, "text_normalization": False}

    def talker_ids(self, segment):
        """The recorded tokens as the talker reads them: ids 0 and 1 are dropped, and then put around them."""
        return [0, *(id_ for id_ in self.recorded[f"seg{segment}.text_ids"].tolist() if id_ > 1), 1]

    def assert_matches(self, speech):
        np.testing.assert_array_equal(speech.codes, self.codes)
        difference = error(speech.audio, self.recorded["waveform"])
        print(f"waveform error: {difference:.1e}")
        assert difference <= CHAINED["waveform"]
        assert speech.sample_rate == 22050
        reasons = ["stop" if s["ended_by"] == "stop_token" else "length" for s in self.observed["segments"]]
        assert [segment["finish_reason"] for segment in speech.details["segments"]] == reasons

    @property
    def codes(self):
        return np.concatenate([self.recorded[f"seg{k}.codes"] for k in range(len(self.observed["segments"]))])


def recordings(checkpoint):
    """Returns a companion's cases by name."""
    return {
        path.stem: dict(np.load(path)) for path in sorted((KIT / "recordings" / checkpoint).glob("*.npz"))
    }


def load_cases(checkpoint, beams=False):
    cases = json.loads((KIT / "recordings" / checkpoint / "cases.json").read_bytes())["cases"]
    return {
        name: Case(checkpoint, name, case["request"], case["observed"])
        for name, case in cases.items()
        if case["request"]["num_beams"] == 1 or beams
    }
