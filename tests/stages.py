"""Runs a conformance case through the runtime's own stages, and measures every recorded array."""

import numpy as np

from indextts_runtime import assembly, emotion
from indextts_runtime.audio.decode import decode
from indextts_runtime.audio.features import ENCODER_RATE, encoder_inputs, mel_spectrogram
from indextts_runtime.audio.resample import resample
from indextts_runtime.controls import Flow, Sampling
from indextts_runtime.decoder import Decoder
from indextts_runtime.s2mel import S2Mel
from indextts_runtime.sequences import Prompt
from indextts_runtime.speaker import SpeakerEncoder
from indextts_runtime.text.frontend import TextFrontend
from indextts_runtime.vocoder import Vocoder
from kit import error


class Tap:
    """An engine that notes its outputs, and can have them replaced by recorded ones."""

    def __init__(self, device, name, engine):
        self.device, self.name, self.engine = device, name, engine

    def with_state(self, state):
        return Tap(self.device, self.name, self.engine.with_state(state))

    def run(self, inputs):
        outputs = self.engine.run(inputs)
        noted = {name: self.device.to_host(buffer)[0].copy() for name, buffer in outputs.items()}
        self.device.seen.setdefault(self.name, []).append(noted)
        forced = self.device.forced.pop(self.name, {})
        return outputs | {name: array[None] for name, array in forced.items()}


class TappedDevice:
    def __init__(self, device):
        self.device, self.engines, self.seen, self.forced = device, {}, {}, {}

    def load(self, graph):
        if graph not in self.engines:
            self.engines[graph] = Tap(self, graph, self.device.load(graph))
        return self.engines[graph]

    def __getattr__(self, name):
        return getattr(self.device, name)


class Stages:
    def __init__(self, repository):
        self.device = vars(repository)["device"] = TappedDevice(repository.device)
        self.frontend = TextFrontend(repository)
        self.speaker = SpeakerEncoder(repository)
        self.prototypes = emotion.EmotionPrototypes(repository.root)
        self.decoder = Decoder(repository)
        self.s2mel = S2Mel(repository)
        self.vocoder = Vocoder(repository)


class Run:
    """With `alone`, each stage is fed the recorded inputs. Otherwise the run is chained from the WAV file."""

    def __init__(self, stages, case, alone):
        self.stages, self.case, self.alone = stages, case, alone
        self.inputs, self.recorded = case.inputs, case.recorded
        self.errors = {}

    def note(self, name, actual):
        """Measures an array, and returns what the next stage is to be fed."""
        expected = self.recorded[name]
        if expected.dtype.kind == "f":
            self.errors[name] = error(actual, expected)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=name)
            self.errors[name] = 0
        return expected.astype(actual.dtype) if self.alone else actual

    def force(self, graph, output, name):
        if self.alone:
            self.stages.device.forced[graph] = {output: self.recorded[name]}

    def latest(self, graph, output):
        return self.stages.device.seen[graph][-1][output]

    def graph(self, name, output, **inputs):
        self.stages.device.load(name).run({key: value[None] for key, value in inputs.items()})
        return self.latest(name, output)

    def measure(self):
        voice, features = self.voice()
        feeling = self.emotion(voice, features)
        inputs = self.inputs
        script = self.stages.frontend.prepare(
            inputs["text"], inputs.get("lang", "auto"), inputs["max_text_tokens_per_segment"], False
        )
        assert len(script.segments) == len(self.case.observed["segments"])
        parts = []
        for k, segment in enumerate(script.segments):
            kept = [id_ for id_ in self.recorded[f"seg{k}.text_ids"].tolist() if id_ > 1]
            assert segment.ids == [0, *kept, 1]
            self.errors[f"seg{k}.text_ids"] = 0
            sampling = Sampling(temperature=0, max_mel_tokens=inputs["max_mel_tokens"])
            ids = np.array(segment.ids, np.int32)
            prompt = Prompt(voice["speaker_latents"], feeling, ids, script.language_row, k, sampling)
            parts.append(self.stages.vocoder.render(self.mel(k, voice, *self.talk(k, prompt))))
        self.note("waveform", assembly.join(parts, inputs["interval_silence"], 0)[0])
        return self.errors

    def listen(self, data, prefix=""):
        clip = decode(data, "clip")
        features = encoder_inputs(
            self.note(f"{prefix}audio_16k", resample(clip.samples, clip.rate, ENCODER_RATE))
        )
        frames = {name: self.note(prefix + name, features[name]) for name in ("w2v_input", "w2v_mask")}
        semantic = self.note(
            f"{prefix}w2v_features", self.graph("semantic_encoder", "w2v_features", **frames)
        )
        return clip, features["fbank"], semantic

    def voice(self):
        clip, fbank, features = self.listen(self.inputs["ref_audio"])
        mel = self.note("ref_mel", mel_spectrogram(clip.samples).T).T
        if "s_ref" in self.recorded:
            self.force("quantizer", "semantic", "s_ref")
        self.force("style_encoder", "style", "style")
        voice = self.stages.speaker(
            {"fbank": self.note("fbank", fbank), "w2v_features": features, "prompt_mel": mel}
        )
        voice["style"] = self.note("style", self.latest("style_encoder", "style"))
        if "s_ref" in self.recorded:
            self.note("ref_codes", self.latest("quantizer", "codes"))
            self.note("s_ref", self.latest("quantizer", "semantic"))
            voice["speaker_latents"] = self.note("speaker_latents", voice["speaker_latents"])
        voice["prompt_condition"] = self.note("prompt_condition", voice["prompt_condition"])
        return voice | {"prompt_mel": mel}, features

    def emotion(self, voice, features):
        feeling = self.graph("emotion_encoder", "emotion", w2v_features=features)
        alpha = self.inputs["emo_alpha"]
        if "emo_audio" in self.inputs:
            other = self.listen(self.inputs["emo_audio"], "emo.")[2]
            feeling = emotion.from_clip(
                feeling, self.graph("emotion_encoder", "emotion", w2v_features=other), alpha
            )
        if "emo_vector" in self.inputs:
            feeling = self.stages.prototypes.blend(feeling, voice["style"], self.inputs["emo_vector"], alpha)
        return self.note("emotion_vector", feeling)

    def talk(self, k, prompt):
        decoder, device = self.stages.decoder, self.stages.device
        self.note(f"seg{k}.prefill", device.to_host(decoder.prompt_rows(prompt))[0])
        device.seen["gpt"] = []
        progress = decoder.start(k, prompt).progress
        while not progress[-1].finish_reason:
            progress += decoder.advance([k], 7).progress
        ended_by = {"stop": "stop_token", "length": "max_mel_tokens"}[progress[-1].finish_reason]
        assert ended_by == self.case.observed["segments"][k]["ended_by"]
        codes = self.note(f"seg{k}.codes", np.concatenate([item.codes for item in progress]))

        logits = np.stack([step["logits"] for step in device.seen["gpt"]])
        if f"seg{k}.top_ids" in self.recorded:  # The full-size recordings keep only some of the logits.
            self.note(f"seg{k}.top_logits", np.take_along_axis(logits, self.recorded[f"seg{k}.top_ids"], 1))
            self.errors[f"seg{k}.top_ids"] = 0
            logits = logits[:4]
        self.note(f"seg{k}.logits", logits)
        latents = np.concatenate([item.latents for item in progress])
        return codes, self.note(f"seg{k}.latents", latents) if latents.size else latents

    def mel(self, k, voice, codes, latents):
        self.force("code_decoder", "semantic", f"seg{k}.semantic")
        self.force("length_regulator", "condition", f"seg{k}.condition")
        self.stages.device.seen["flow_step"] = []
        flow = Flow(duration_factor=self.inputs.get("duration_factor", 1.0), seed=self.inputs["seed"])
        mel = self.stages.s2mel.render(codes, latents, voice, flow, k)
        self.note(f"seg{k}.semantic", self.latest("code_decoder", "semantic"))
        self.note(f"seg{k}.condition", self.latest("length_regulator", "condition"))
        # The official solver discards the velocity of the prompt's frames, and ours never computes it.
        name, first = f"seg{k}.estimator_first", self.stages.device.seen["flow_step"][0]["velocity"]
        self.errors[name] = error(first.transpose(0, 2, 1), self.recorded[name][:, :, -len(mel) :])
        return self.note(f"seg{k}.mel", mel.T).T
