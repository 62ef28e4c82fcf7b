"""Sends IndexTTS mixed requests at once, and compares each with its result alone and with the reference.

A code may flip between batches, after which two sound results have nothing in common. So each model is also
judged on the inputs that it was given under load, and the codes are judged by `code_audit`.
"""

import math
import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checks.network_device import open_networks
from indextts_runtime import metrics
from indextts_runtime.acoustic.kept_inputs import KeptInputs
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.engines.self_check import relative_error
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.tensors import Tensors, int32
from testkit.conformance.kit import Case, clip, limit

from . import workload
from .assignment import Assignment
from .checkpoints import checkpoint_files
from .code_audit import DecodedSegment, decoded_segments, impossible_steps
from .forced_decoder import ForcedDecoder
from .network_reference import NetworkModels
from .tolerances import limit_for, spectrum_error
from .transport.server import Call, InnerCall, Server
from .verdicts import Verdicts
from .workload import SpeechRequest

# The answers of these models depend on nothing but the call.
STATELESS = ["conditioning_encoders", "s2mel", "bigvgan"]
KEEPING_INPUTS = ("voice_id", "codes_sent", "keep_codes")
NETWORK_CALLS = 4  # Only so many calls of each model are repeated, because the networks are slow.


@dataclass(frozen=True)
class Speech:
    """The answer to one request, with a stream's chunks joined."""

    codes: np.ndarray
    audio: np.ndarray


def _completed(calls: list[InnerCall]) -> list[InnerCall]:
    """Lets each call to `s2mel` be sent by itself, with the voice and the codes of earlier ones."""
    kept, completed = KeptInputs(len(calls)), []
    for call in calls:
        inputs = kept.completed(call.request_id, call.inputs)
        inputs = {name: each for name, each in inputs.items() if name not in KEEPING_INPUTS}
        completed.append(replace(call, inputs=inputs))
    return completed


class SpeechLoad:
    """The serving check of IndexTTS. Call `check_served`, and then `check_against_reference`."""

    def __init__(
        self, server: Server, assignment: Assignment, manifest: Manifest, verdicts: Verdicts
    ) -> None:
        self._server = server
        self._assignment = assignment
        self._manifest = manifest
        self._verdicts = verdicts
        self._chain_limit = limit_for(manifest)
        self._calls: dict[str, list[InnerCall]] = {}  # The calls under load, by model.
        self._segments: dict[str, list[DecodedSegment]] = {}  # By the request's name.

    def check_served(self, slots: int) -> None:
        """Makes the comparisons that need the running server."""
        build, server = self._assignment.build, self._server
        requests = workload.mixed_requests(build.checkpoint if build.has_recordings else None, slots)
        voice = {"action": "register", "name": workload.VOICE_NAME, "audio": clip("voice_b")}
        server.outputs(self._submit("voices", voice), "registering a voice")

        together = self._speak_together(requests)
        self._calls = {model: [call for call in server.trace if call.model == model] for model in STATELESS}
        self._calls["s2mel"] = _completed(self._calls["s2mel"])
        under_load = decoded_segments(server.trace, self._manifest)
        for request, speech in zip(requests, together, strict=True):
            self._compare_with_alone(request, speech, under_load)
            if request.case:
                self._compare_with_recording(request, request.case, speech)
        for model in STATELESS:
            self._repeat_calls(model)
        cases = [request.case for request in requests if request.case]
        if cases_with_mel := [case for case in cases if "seg0.mel" in case.recorded]:
            self._feed_recordings(cases_with_mel)
        self._check_slots_are_free()

    def check_against_reference(self) -> None:
        """Judges what was served by a reference, for which the server must have left the GPU."""
        assignment = self._assignment
        engine = ForcedDecoder(assignment.open())
        if assignment.build.has_recordings:  # The stages part holds this decoder to the recordings.
            self._audit_codes(engine, "the decoder alone", limit_for(self._manifest, "gpt_decoder"))
            return
        source = Checkpoint(checkpoint_files(assignment.build, assignment.work))
        networks = open_networks(source, assignment.root)
        reference = ForcedDecoder(networks)
        self._audit_codes(reference, "the float32 network", self._chain_limit)
        errors = []
        for first, *_ in self._segments.values():
            prompts, picks = [first.prompt], first.picks[None]
            errors.append(relative_error(engine.logits(prompts, picks), reference.logits(prompts, picks)))
        self._verdicts.within("logits against the float32 network", errors, self._chain_limit)
        with closing(NetworkModels(networks)) as models:
            for model, calls in self._calls.items():
                stride = math.ceil(len(calls) / NETWORK_CALLS)
                self._compare_with_network(model, calls[::stride], models)

    def _submit(self, model: str, values: dict[str, object]) -> Call:
        return self._server.submit(model, self._server.configs[model].tensors(values))

    def _speech(self, request: SpeechRequest, call: Call) -> Speech:
        chunks = self._server.outputs(call, f"the request '{request.name}'")
        codes = np.concatenate([chunk["codes"] for chunk in chunks])
        return Speech(codes, np.concatenate([chunk["audio"] for chunk in chunks]))

    def _speak_together(self, requests: list[SpeechRequest]) -> list[Speech]:
        server = self._server
        began = time.monotonic()
        cancelled = self._submit("tts_stream", workload.ENDLESS)
        calls = [self._submit(request.model, request.values) for request in requests]
        invalid = self._submit("tts", workload.INVALID)
        server.wait(cancelled.answered, "a stream's first chunk")
        cancelled.cancel()
        for name, call, status in [
            ("an invalid request", invalid, "INVALID_ARGUMENT"),
            ("a cancelled stream", cancelled, "CANCELLED"),
        ]:
            server.wait(call.ended, name)
            self._verdicts.judge(call.error.startswith(status), name, call.error or "it succeeded")
        speeches = [self._speech(request, call) for request, call in zip(requests, calls, strict=True)]
        audio = sum(len(speech.audio) for speech in speeches) / SAMPLE_RATE
        took = time.monotonic() - began
        self._verdicts.note(f"{len(requests)} requests at once gave {audio:.1f} s of audio in {took:.1f} s")
        return speeches

    def _compare_with_alone(
        self, request: SpeechRequest, together: Speech, under_load: list[list[DecodedSegment]]
    ) -> None:
        self._server.trace.clear()
        call = self._submit(request.model, request.values)
        alone = self._speech(request, call)
        subject = f"{request.name}, under load against alone"
        (own,) = decoded_segments(self._server.trace, self._manifest)
        served = [
            segments
            for segments in under_load
            if len(segments) == len(own) and np.array_equal(self._codes(segments), together.codes)
        ]
        if not served:
            self._verdicts.judge(False, subject, "its codes are none that the talker gave for such a request")
            return
        # The prompts are from the run alone, so an answer that went to the wrong request fails the audit.
        self._segments[request.name] = [
            replace(segment, picks=loaded.picks) for segment, loaded in zip(own, served[0], strict=True)
        ]
        if np.array_equal(together.codes, alone.codes):
            self._verdicts.within(subject, [spectrum_error(together.audio, alone.audio)], self._chain_limit)
        else:
            self._verdicts.note(f"{subject}: the codes differ, so the audit of the codes decides")
        if request.model == "tts_stream":
            first_audio_ms = 1000 * call.answered.result()
            self._verdicts.note(f"{request.name}, alone: first audio after {first_audio_ms:.0f} ms")

    def _codes(self, segments: list[DecodedSegment]) -> np.ndarray:
        picks = np.concatenate([int32(), *(segment.picks for segment in segments)])
        return picks[picks != self._manifest.talker.stop_code]

    def _compare_with_recording(self, request: SpeechRequest, case: Case, speech: Speech) -> None:
        subject = f"{request.name}, under load against the recording"
        recorded = case.recorded["waveform"]
        has_same_codes = np.array_equal(speech.codes, case.codes)
        if self._manifest.precision == "float32":
            if has_same_codes:
                error = relative_error(speech.audio, recorded)
                self._verdicts.within(subject, [error], limit("waveform", alone=False))
            else:
                self._verdicts.judge(False, subject, "the codes differ")
        elif has_same_codes and not self._quantises_voices:
            self._verdicts.within(subject, [spectrum_error(speech.audio, recorded)], self._chain_limit)
        else:
            self._verdicts.note(f"{subject}: rounding may flip its codes, so it is compared model by model")

    @property
    def _quantises_voices(self) -> bool:
        """IndexTTS-2 turns a voice into codes too, and rounding can flip those like any other."""
        return "quantizer" in self._manifest.graphs

    def _infer_at_once(self, model: str, requests: list[Tensors]) -> list[Tensors]:
        calls = [self._server.submit(model, inputs) for inputs in requests]
        return [self._server.outputs(call, f"a call to {model}")[0] for call in calls]

    def _repeat_calls(self, model: str) -> None:
        """Under load, batches form by chance. Sending the calls again all at once makes sure of them."""
        calls = self._calls[model]
        at_once = self._infer_at_once(model, [call.inputs for call in calls])
        errors = []
        for call, batched in zip(calls, at_once, strict=True):
            (alone,) = self._infer_at_once(model, [call.inputs])
            for outputs in (call.outputs, batched):
                errors += [relative_error(outputs[name], alone[name]) for name in alone]
        subject = f"{model}, {len(calls)} calls in batches against each alone"
        self._verdicts.within(subject, errors, limit_for(self._manifest, model))

    def _feed_recordings(self, cases: list[Case]) -> None:
        """Each model gets recorded inputs, so it has a reference whichever codes the talker picked."""
        cases = [case for case in cases if len(case.observed["segments"]) == 1]
        mels = [case.recorded["seg0.mel"].T for case in cases]
        waveforms = [case.recorded["waveform"] for case in cases]
        self._compare_outputs("s2mel", [self._s2mel_inputs(case) for case in cases], "mel", mels)
        self._compare_outputs("bigvgan", [{"mel": mel} for mel in mels], "audio", waveforms)

    def _compare_outputs(
        self, model: str, inputs: list[Tensors], output: str, recorded: list[np.ndarray]
    ) -> None:
        answers = [answer[output] for answer in self._infer_at_once(model, inputs)]
        errors = [relative_error(*pair) for pair in zip(answers, recorded, strict=True)]
        allowed = limit(output, self._manifest.precision)
        self._verdicts.within(f"{model} against the recordings", errors, allowed)

    def _s2mel_inputs(self, case: Case) -> Tensors:
        recorded, inputs = case.recorded, case.inputs
        flow = FlowParams(inputs.get("duration_factor", 1.0), self._manifest.s2mel.steps, seed=inputs["seed"])
        latents = {"latents": recorded["seg0.latents"]} if self._manifest.talker.needs_latents else {}
        voice = {name: recorded[name] for name in ("prompt_condition", "style")}
        given = {"codes": recorded["seg0.codes"].astype(np.int32), "prompt_mel": recorded["ref_mel"].T}
        return given | voice | latents | flow.tensors()

    def _check_slots_are_free(self) -> None:
        time.sleep(2 * metrics.LATE_REPORT_SECONDS)
        used = self._server.models["gpt_decoder"].metrics[metrics.SLOTS_USED.name]
        self._verdicts.judge(used[-1] == 0, "the decoder's cache", f"{used[-1]:.0f} slots are still in use")

    def _audit_codes(self, reference: ForcedDecoder, title: str, allowed: float) -> None:
        for name, segments in self._segments.items():
            faults = []
            for segment in segments:
                logits = reference.logits([segment.prompt], segment.picks[None])[0]
                steps = impossible_steps(segment, logits, self._manifest, allowed)
                faults += [f"{step} of segment {segment.prompt.segment}" for step in steps]
            count = sum(len(segment.picks) for segment in segments)
            finding = f"{count - len(faults)} of {count} follow from the logits of {title}"
            if faults:
                finding += f"; not {faults[0]}"
            self._verdicts.judge(not faults, f"{name}, codes", finding)

    def _compare_with_network(self, model: str, calls: list[InnerCall], networks: NetworkModels) -> None:
        left_out = {"prompt_condition"} if self._quantises_voices else set()
        errors = [
            relative_error(call.outputs[name], expected)
            for call in calls
            for name, expected in networks.infer(model, call.inputs).items()
            if name not in left_out
        ]
        subject = f"{model}, {len(calls)} calls under load against the float32 network"
        self._verdicts.within(subject, errors, limit_for(self._manifest, model))
