"""Runs a conformance case through the runtime's own stages, and measures every recorded array.

The GPU check uses this too, so it imports no audio decoder, tokenizer or test framework.
"""

import io
import wave
from collections import defaultdict, deque

import numpy as np

from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.acoustic.vocoder import Vocoder
from indextts_runtime.audio.features import ENCODER_RATE, SAMPLE_RATE, encoder_inputs, mel_spectrogram
from indextts_runtime.audio.resample import resample
from indextts_runtime.emotion import blending
from indextts_runtime.inputs.params import FlowParams, SamplingParams
from indextts_runtime.pipeline.assembly import AudioAssembler, joined, pause_samples
from indextts_runtime.talker.decoder import Decoder
from indextts_runtime.talker.sequences import Prompt
from indextts_runtime.voices.encoders import ConditioningEncoders
from testkit.conformance.kit import error, limit


class Tap:
    """Wraps an engine to note its outputs, and to replace them by recorded ones where they are forced."""

    def __init__(self, owner, name, engine):
        self.owner, self.name, self.engine = owner, name, engine
        # With a sampler that does not replay, the decoder runs each step through the taps.
        self.replays = engine.replays and name != "sampler"

    def with_state(self, state):
        return Tap(self.owner, self.name, self.engine.with_state(state))

    def run(self, inputs, replay=False, release_memory=False):
        outputs, owner = self.engine.run(inputs, replay, release_memory), self.owner
        if owner.noting:
            owner.seen[self.name].append({k: owner.device.to_host(v)[0].copy() for k, v in outputs.items()})
        forced = owner.forced[self.name].popleft() if owner.forced[self.name] else {}
        return outputs | {name: owner.device.concatenate([array[None]], 0) for name, array in forced.items()}


class Stages:
    """Holds the runtime's stages on a repository. To them it is that repository, with each engine tapped."""

    def __init__(self, repository):
        self.repository, self.noting = repository, False
        self.engines, self.seen, self.forced = {}, defaultdict(list), defaultdict(deque)
        self.encoders = ConditioningEncoders(self)
        self.prototypes = blending.EmotionPrototypes(repository.root)
        self.decoder = Decoder(self)
        self.s2mel = S2Mel(self)
        self.vocoder = Vocoder(self)

    def load(self, graph):
        if graph not in self.engines:
            self.engines[graph] = Tap(self, graph, self.repository.load(graph))
        return self.engines[graph]

    def __getattr__(self, name):
        return getattr(self.repository, name)

    def faults(self, case, alone):
        """Returns the error of each measured array, and those of the errors that are over their limit."""
        self.noting = True
        self.forced.clear()
        errors = Run(self, case, alone).measure()
        self.noting = False
        precision = self.manifest.precision
        # With `not <=`, an error of NaN is a fault too.
        faults = {name: value for name, value in errors.items() if not value <= limit(name, precision, alone)}
        return errors, faults


def read_wav(data):
    with wave.open(io.BytesIO(data)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768


def voice_features(samples):
    features = encoder_inputs(resample(samples, SAMPLE_RATE, ENCODER_RATE))
    return features | {"prompt_mel": mel_spectrogram(samples)}


class Run:
    """Runs one case. With `alone`, each stage is fed the recorded inputs. Otherwise they are chained."""

    def __init__(self, stages, case, alone):
        self.stages, self.case, self.alone = stages, case, alone
        self.inputs, self.recorded = case.inputs, case.recorded
        self.errors = {}
        self.given = set()  # These recorded arrays were only fed in, so the run says nothing about them.

    def give(self, name):
        """Returns a recorded array that the run takes as an input, and does not measure."""
        self.given.add(name)
        return self.recorded[name]

    def note(self, name, actual):
        """Measures an array, and returns what the next stage is to be fed."""
        expected = self.recorded[name]
        if expected.dtype.kind == "f":
            self.errors[name] = error(actual, expected)
        else:
            self.errors[name] = 0 if np.array_equal(actual, expected) else np.inf
        return expected.astype(actual.dtype) if self.alone else actual

    def force(self, graph, output, name):
        if self.alone and name in self.recorded:
            self.stages.forced[graph].append({output: self.recorded[name]})

    def latest(self, graph, output):
        return self.stages.seen[graph][-1][output]

    def measure(self):
        """Returns the error of each recorded array that the run computes."""
        voice = self.voice()
        feeling = self.emotion(voice)
        parts = []
        for k in range(len(self.case.observed["segments"])):
            ids = np.int32(self.case.talker_ids(k))
            self.given.add(f"seg{k}.text_ids")  # The text front end has a test of its own.
            sampling = SamplingParams(temperature=0, max_mel_tokens=self.inputs["max_mel_tokens"])
            language = self.case.observed.get("lang_id", 0)
            prompt = Prompt(voice["speaker_latents"], feeling, ids, language, k, sampling)
            parts.append(self.stages.vocoder.render(self.mel(k, voice, *self.decode(k, prompt))))
        track = AudioAssembler(
            pause_samples([-1] * (len(parts) + 1), self.inputs["interval_silence"]), fade_ms=0
        )
        self.note("waveform", joined([track.add(part, ends_segment=True) for part in parts]))
        assert self.errors.keys() == self.recorded.keys() - self.given, "a recorded array was not measured"
        return self.errors

    def listen(self, samples, prefix=""):
        clip = encoder_inputs(self.note(f"{prefix}audio_16k", resample(samples, SAMPLE_RATE, ENCODER_RATE)))
        self.force("semantic_encoder", "w2v_features", f"{prefix}w2v_features")
        return clip | {name: self.note(prefix + name, clip[name]) for name in ("w2v_input", "w2v_mask")}

    def voice(self):
        samples = read_wav(self.inputs["ref_audio"])
        clip = self.listen(samples)
        clip["fbank"] = self.note("fbank", clip["fbank"])
        clip["prompt_mel"] = self.note("ref_mel", mel_spectrogram(samples).T).T
        self.force("quantizer", "semantic", "s_ref")
        self.force("style_encoder", "style", "style")
        voice = self.stages.encoders.encode(clip, emotion_only=False)
        self.note("w2v_features", self.latest("semantic_encoder", "w2v_features"))
        voice["style"] = self.note("style", self.latest("style_encoder", "style"))
        if "s_ref" in self.recorded:
            self.note("ref_codes", self.latest("quantizer", "codes"))
            self.note("s_ref", self.latest("quantizer", "semantic"))
            voice["speaker_latents"] = self.note("speaker_latents", voice["speaker_latents"])
        voice["prompt_condition"] = self.note("prompt_condition", voice["prompt_condition"])
        return voice | {"prompt_mel": clip["prompt_mel"]}

    def emotion(self, voice):
        feeling, alpha = voice["emotion"], self.inputs["emo_alpha"]
        if "emo_audio" in self.inputs:
            clip = self.listen(read_wav(self.inputs["emo_audio"]), "emo.")
            other = self.stages.encoders.encode(clip, emotion_only=True)["emotion"]
            self.note("emo.w2v_features", self.latest("semantic_encoder", "w2v_features"))
            feeling = blending.from_clip(feeling, other, alpha)
        if "emo_vector" in self.inputs:
            feeling = self.stages.prototypes.blend(feeling, voice["style"], self.inputs["emo_vector"], alpha)
        return self.note("emotion_vector", feeling)

    def decode(self, k, prompt):
        stages, decoder = self.stages, self.stages.decoder
        self.note(f"seg{k}.prefill", stages.device.to_host(decoder.prompt_embeddings(prompt))[0])
        stops = self.case.observed["segments"][k]["ended_by"] == "stop_token"
        is_exact = (stages.manifest.precision, stages.manifest.preset) == ("float32", "exact")
        if not is_exact:
            self.force_codes(k, stops)
        stages.seen["gpt"] = []
        progress = decoder.prefill(k, prompt).progress
        while not progress[-1].finish_reason:
            progress += decoder.decode([k], 7).progress
        codes = np.concatenate([item.codes for item in progress])
        if is_exact:  # After other codes, no later array could be compared, so the run ends here.
            np.testing.assert_array_equal(codes, self.recorded[f"seg{k}.codes"], err_msg="codes")
            assert progress[-1].finish_reason == ("stop" if stops else "length")
            self.note(f"seg{k}.codes", codes)

        logits = np.stack([step["logits"] for step in stages.seen["gpt"]])
        if f"seg{k}.top_ids" in self.recorded:  # The full-size recordings keep only some of the logits.
            self.note(f"seg{k}.top_logits", np.take_along_axis(logits, self.give(f"seg{k}.top_ids"), 1))
            logits = logits[:4]
        self.note(f"seg{k}.logits", logits)
        latents = np.concatenate([item.latents for item in progress])
        return codes, self.note(f"seg{k}.latents", latents) if latents.size else latents

    def force_codes(self, k, stops):
        """Replaces the sampler's picks, because rounding may flip one. The logits are still measured."""
        picks = list(self.give(f"seg{k}.codes"))
        if stops:
            picks.append(self.stages.manifest.talker.stop_code)
        self.stages.forced["sampler"].extend({"code": np.array(code, np.int32)} for code in picks)

    def mel(self, k, voice, codes, latents):
        self.force("code_decoder", "semantic", f"seg{k}.semantic")
        self.force("length_regulator", "condition", f"seg{k}.condition")
        self.stages.seen["flow_step"] = []
        flow = FlowParams(
            self.inputs.get("duration_factor", 1.0),
            self.stages.manifest.s2mel.steps,
            seed=self.inputs["seed"],
        )
        mel = self.stages.s2mel.render(codes, latents, voice, flow, k)
        self.note(f"seg{k}.semantic", self.latest("code_decoder", "semantic"))
        self.note(f"seg{k}.condition", self.latest("length_regulator", "condition"))
        # The official solver discards the velocity of the prompt's frames, and ours never computes it.
        name, first = f"seg{k}.estimator_first", self.stages.seen["flow_step"][0]["velocity"][:, -len(mel) :]
        self.errors[name] = error(first.transpose(0, 2, 1), self.recorded[name][:, :, -len(mel) :])
        return self.note(f"seg{k}.mel", mel.T).T
