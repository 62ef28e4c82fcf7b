"""Sends IndexTTS mixed requests at once, and compares each with its result alone and with the reference.

A code may flip between batches, after which two sound results have nothing in common. So each model is also
judged on the inputs that it was given under load, and the codes are judged by `code_audit`.
"""

import time
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from indextts_export.checkpoint.reader import Checkpoint
from indextts_export.checks.network_device import open_networks
from indextts_runtime import metrics
from indextts_runtime.audio.features import SAMPLE_RATE
from indextts_runtime.engines.self_check import relative_error
from indextts_runtime.inputs.params import FlowParams
from indextts_runtime.manifest.manifests import Manifest
from indextts_runtime.tensors import Tensors, int32
from tests.support.kit import Case, clip, limit

from . import workload
from .assignment import Assignment
from .checkpoints import checkpoint_files
from .code_audit import Take, impossible_steps, takes_of
from .forced_decoder import ForcedDecoder
from .network_reference import NetworkModels
from .tolerances import limit_for, spectrum_error
from .transport.server import Call, Exchange, Server
from .verdicts import Verdicts
from .workload import Order

# The models whose answer depends on nothing but the call.
STATELESS = ["conditioning_encoders", "s2mel", "bigvgan"]
NETWORK_CALLS = 4  # Of each model. The float32 networks are slow.


@dataclass(frozen=True)
class Speech:
    codes: np.ndarray
    audio: np.ndarray


class SpeechLoad:
    def __init__(
        self, server: Server, assignment: Assignment, manifest: Manifest, verdicts: Verdicts
    ) -> None:
        self._server, self._assignment, self._manifest, self._verdicts = (
            server,
            assignment,
            manifest,
            verdicts,
        )
        self._chain_limit = limit_for(manifest)
        self._calls: dict[str, list[Exchange]] = {}  # Those made under load, by model.
        self._takes: dict[str, list[Take]] = {}  # By order.

    def check_served(self, slots: int) -> None:
        build, server = self._assignment.build, self._server
        orders = workload.mixed_orders(build.checkpoint if build.has_recordings else None, slots)
        voice = {"action": "register", "name": workload.VOICE_NAME, "audio": clip("voice_b")}
        server.outputs(self._submit("voices", voice), "registering a voice")

        together = self._speak_together(orders)
        self._calls = {model: [call for call in server.trace if call.model == model] for model in STATELESS}
        jobs = takes_of(server.trace, self._manifest)
        for order, speech in zip(orders, together, strict=True):
            self._compare_with_alone(order, speech, jobs)
            if order.case:
                self._compare_with_recording(order, order.case, speech)
        for model in STATELESS:
            self._repeat_calls(model)
        if cases := [order.case for order in orders if order.case and "seg0.mel" in order.case.recorded]:
            self._feed_recordings(cases)
        self._check_slots_are_free()

    def check_against_reference(self) -> None:
        assignment = self._assignment
        engine = ForcedDecoder(assignment.open())
        if assignment.build.has_recordings:  # The stages part holds this decoder to the recordings.
            self._audit_codes(engine, "the decoder alone", limit_for(self._manifest, "gpt_decoder"))
            return
        source = Checkpoint(checkpoint_files(assignment.build, assignment.work))
        networks = open_networks(source, assignment.root)
        reference = ForcedDecoder(networks)
        self._audit_codes(reference, "the float32 network", self._chain_limit)
        errors = [
            relative_error(*(each.logits([take.prompt], take.picks[None]) for each in (engine, reference)))
            for take, *_ in self._takes.values()
        ]
        self._verdicts.within("logits against the float32 network", errors, self._chain_limit)
        with closing(NetworkModels(networks)) as models:
            for model, calls in self._calls.items():
                self._compare_with_network(model, calls[:: -(-len(calls) // NETWORK_CALLS)], models)

    def _submit(self, model: str, values: dict[str, object]) -> Call:
        return self._server.submit(model, self._server.configs[model].tensors(values))

    def _speech(self, order: Order, call: Call) -> Speech:
        chunks = self._server.outputs(call, f"the request '{order.name}'")
        return Speech(*(np.concatenate([chunk[name] for chunk in chunks]) for name in ("codes", "audio")))

    def _speak_together(self, orders: list[Order]) -> list[Speech]:
        server, began = self._server, time.monotonic()
        cancelled = self._submit("tts_stream", workload.ENDLESS)
        calls = [self._submit(order.model, order.values) for order in orders]
        invalid = self._submit("tts", workload.INVALID)
        server.wait(cancelled.answered, "a stream's first chunk")
        cancelled.cancel()
        for name, call, status in [
            ("an invalid request", invalid, "INVALID_ARGUMENT"),
            ("a cancelled stream", cancelled, "CANCELLED"),
        ]:
            server.wait(call.ended, name)
            self._verdicts.judge(call.error.startswith(status), name, call.error or "it succeeded")
        speeches = [self._speech(order, call) for order, call in zip(orders, calls, strict=True)]
        audio = sum(len(speech.audio) for speech in speeches) / SAMPLE_RATE
        self._verdicts.note(
            f"{len(orders)} requests at once gave {audio:.1f} s of audio in {time.monotonic() - began:.1f} s"
        )
        return speeches

    def _compare_with_alone(self, order: Order, together: Speech, jobs: list[list[Take]]) -> None:
        self._server.trace.clear()
        call = self._submit(order.model, order.values)
        alone, subject = self._speech(order, call), f"{order.name}, under load against alone"
        (own,) = takes_of(self._server.trace, self._manifest)
        served = [
            job for job in jobs if len(job) == len(own) and np.array_equal(self._codes(job), together.codes)
        ]
        if not served:
            self._verdicts.judge(False, subject, "its codes are none that the talker gave for such a request")
            return
        # The prompts are those of the run alone, so an answer that went to the wrong request fails the audit.
        self._takes[order.name] = [replace(a, picks=b.picks) for a, b in zip(own, served[0], strict=True)]
        if np.array_equal(together.codes, alone.codes):
            self._verdicts.within(subject, [spectrum_error(together.audio, alone.audio)], self._chain_limit)
        else:
            self._verdicts.note(f"{subject}: the codes differ, so the audit of the codes decides")
        if order.model == "tts_stream":
            self._verdicts.note(
                f"{order.name}, alone: first audio after {1000 * call.answered.result():.0f} ms"
            )

    def _codes(self, takes: list[Take]) -> np.ndarray:
        picks = np.concatenate([int32(), *(take.picks for take in takes)])
        return picks[picks != self._manifest.talker.stop_code]

    def _compare_with_recording(self, order: Order, case: Case, speech: Speech) -> None:
        subject, recorded = f"{order.name}, under load against the recording", case.recorded["waveform"]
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
            errors += [
                relative_error(each[name], alone[name]) for each in (call.outputs, batched) for name in alone
            ]
        self._verdicts.within(
            f"{model}, {len(calls)} calls in batches against each alone",
            errors,
            limit_for(self._manifest, model),
        )

    def _feed_recordings(self, cases: list[Case]) -> None:
        """Each model gets recorded inputs, so it has a reference whichever codes the talker picked."""
        precision, cases = self._manifest.precision, [c for c in cases if len(c.observed["segments"]) == 1]
        calls = {
            "s2mel": ("mel", [(self._s2mel_inputs(case), case.recorded["seg0.mel"].T) for case in cases]),
            "bigvgan": (
                "audio",
                [({"mel": c.recorded["seg0.mel"].T}, c.recorded["waveform"]) for c in cases],
            ),
        }
        for model, (output, pairs) in calls.items():
            answers = self._infer_at_once(model, [inputs for inputs, _ in pairs])
            errors = [
                relative_error(a[output], expected) for a, (_, expected) in zip(answers, pairs, strict=True)
            ]
            self._verdicts.within(f"{model} against the recordings", errors, limit(output, precision))

    def _s2mel_inputs(self, case: Case) -> Tensors:
        recorded, inputs = case.recorded, case.inputs
        flow = FlowParams(inputs.get("duration_factor", 1.0), self._manifest.s2mel.steps, seed=inputs["seed"])
        latents = {"latents": recorded["seg0.latents"]} if self._manifest.talker.needs_latents else {}
        voice = {name: recorded[name] for name in ("prompt_condition", "style")}
        given = {"codes": recorded["seg0.codes"].astype(np.int32), "prompt_mel": recorded["ref_mel"].T}
        return given | voice | latents | flow.tensors()

    def _check_slots_are_free(self) -> None:
        used = self._server.models["gpt_decoder"].metrics[metrics.SLOTS_USED.name]
        self._verdicts.judge(used[-1] == 0, "the decoder's cache", f"{used[-1]:.0f} slots are still in use")

    def _audit_codes(self, reference: ForcedDecoder, title: str, allowed: float) -> None:
        for name, takes in self._takes.items():
            faults = []
            for take in takes:
                logits = reference.logits([take.prompt], take.picks[None])[0]
                steps = impossible_steps(take, logits, self._manifest, allowed)
                faults += [f"{step} of segment {take.prompt.segment}" for step in steps]
            count = sum(len(take.picks) for take in takes)
            finding = f"{count - len(faults)} of {count} follow from the logits of {title}"
            self._verdicts.judge(
                not faults, f"{name}, codes", finding + f"; not {faults[0]}" if faults else finding
            )

    def _compare_with_network(self, model: str, calls: list[Exchange], networks: NetworkModels) -> None:
        left_out = {"prompt_condition"} if self._quantises_voices else set()
        errors = [
            relative_error(call.outputs[name], expected)
            for call in calls
            for name, expected in networks.infer(model, call.inputs).items()
            if name not in left_out
        ]
        subject = f"{model}, {len(calls)} calls under load against the float32 network"
        self._verdicts.within(subject, errors, limit_for(self._manifest, model))
