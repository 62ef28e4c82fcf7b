"""Fits an export of IndexTTS to the checkpoint's own activations, and measures what it costs end to end."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from torch import nn

from indextts_runtime.audio.features import mel_spectrogram
from indextts_runtime.engines.interface import Device
from indextts_runtime.engines.self_check import relative_error
from indextts_runtime.manifest.specs import GraphSpec, S2MelSpec

from ..errors import GraphError
from ..graphs.graph import Graph
from ..graphs.indextts.acoustic import with_prompt_apart
from ..graphs.indextts.common import DECODER, ENCODERS, VOCODER
from ..graphs.target import Target
from ..passes.number_formats import cast_to_format, format_of
from .cases import cut_checks
from .mixed_precision import choose_float32_layers, choose_int8_weights, watching_peaks
from .network_device import NetworkDevice
from .reference import NOISE_MARGIN, in_float64, jittered, offset_free_error, require_finite
from .rehearsal import Rehearsal, RehearsalResult
from .shortcuts import Shortcuts, choose_shortcuts
from .tolerances import TOLERANCES, tolerances_of

# A trained vocoder turns a tiny change of the mel into a shift of phase, which cannot be heard but changes
# every sample. So the waveform's error is reported, and it is its spectrum that is judged.
JUDGED = ("logits", "mel", "spectrum")
# Each time that a graph is blamed for too large an error, it is held to its next share of its tolerance.
SHARES = (1, 1 / 3, 1 / 9, 0)
EXACT_SOLVER = Target(preset="exact").solver


def differences(actual: RehearsalResult, expected: RehearsalResult) -> dict[str, float]:
    """Returns the relative error of each stage's result. A NaN counts as an infinite error."""
    errors = {
        "logits": offset_free_error(actual.logits, expected.logits),
        "mel": offset_free_error(actual.mel, expected.mel),
        "waveform": relative_error(actual.waveform, expected.waveform),
        # This compares magnitudes, as in logarithms a nearly silent band would count as much as a loud one.
        "spectrum": relative_error(*(np.exp(mel_spectrogram(x.waveform)) for x in (actual, expected))),
    }
    return {name: float(np.nan_to_num(error, nan=np.inf, posinf=np.inf)) for name, error in errors.items()}


def _with_exact_solver(rehearsal: Rehearsal) -> Rehearsal:
    steps, guide_every = EXACT_SOLVER
    s2mel = replace(rehearsal.manifest.s2mel, steps=steps, guide_every=guide_every)
    return replace(rehearsal, manifest=replace(rehearsal.manifest, s2mel=s2mel))


class Calibration:
    """Judges an export against a rehearsal with the float32 networks, which it runs when it is made.

    Its `graphs` are those given, with real inputs for their reference cases and with their layers' peaks.
    """

    def __init__(self, rehearsal: Rehearsal, graphs: list[Graph], target: Target) -> None:
        self._rehearsal = rehearsal
        self._target = target
        self._tolerance = tolerances_of(target).end_to_end
        self._networks = {graph.name: graph.network for graph in graphs}

        plain = NetworkDevice(self._networks.__getitem__)
        with ExitStack() as watches:
            peaks = {graph.name: watches.enter_context(watching_peaks(graph.network)) for graph in graphs}
            self._exact = _with_exact_solver(rehearsal).perform(plain)
        for name, calls in self._exact.calls.items():
            for call in calls:
                require_finite(name, call.outputs)

        # A preset's solver is meant to give another result, so errors are judged against the same solver.
        if target.solver == EXACT_SOLVER:
            self._expected = self._exact
        else:
            self._expected = rehearsal.render_again(plain, self._exact)

        self.graphs = []
        for graph in graphs:
            inputs = [call.inputs for call in self._exact.calls.get(graph.name, [])]
            self.graphs.append(replace(graph, rehearsed=cut_checks(graph, inputs), peaks=peaks[graph.name]))

    def take_shortcuts(self, describe: Callable[[Graph, Target], GraphSpec]) -> Shortcuts:
        """Chooses the shortcuts of `fastest`. From here on, the graphs and the checks use them."""
        whole, split = self.graphs, with_prompt_apart(self.graphs)
        self._networks = {graph.name: graph.network for graph in split}
        plain, manifest = NetworkDevice(self._networks.__getitem__), self._rehearsal.manifest

        def rehearsal_with(spec: S2MelSpec) -> Rehearsal:
            served = split if spec.prompt_every else whole
            graphs = {graph.name: describe(graph, self._target) for graph in served}
            return replace(self._rehearsal, manifest=replace(manifest, s2mel=spec, graphs=graphs))

        shortcuts = choose_shortcuts(
            lambda spec: rehearsal_with(spec).solve_again(plain, self._exact), manifest.s2mel, self._exact.mel
        )
        self._rehearsal = rehearsal_with(shortcuts.spec)
        self._expected = self._rehearsal.render_again(plain, self._exact)
        if shortcuts.spec.prompt_every:
            # The prompt's layers have the names that they have in the step, less its prefix.
            (step,) = [graph for graph in whole if graph.name == "flow_step"]
            peaks = {name.removeprefix("estimator."): peak for name, peak in step.peaks.items()}
            self.graphs = []
            for graph in split:
                if graph.name in ("flow_prompt", "flow_step"):
                    inputs = [call.inputs for call in self._expected.calls[graph.name]]
                    graph = replace(graph, rehearsed=cut_checks(graph, inputs), peaks=graph.peaks or peaks)
                self.graphs.append(graph)
        return shortcuts

    def round_weights(self) -> None:
        """Gives the talker 8-bit weights where it can afford them. From here on, those are its weights."""
        (talker,) = [graph for graph in self.graphs if graph.name == "gpt"]
        for share in SHARES:
            rounded = choose_int8_weights(talker, self._target.precision, share)
            self._networks["gpt"] = rounded.network
            result = self._rehearsal.perform(NetworkDevice(self._networks.__getitem__), self._exact)
            errors = differences(result, self._expected)
            if max(errors[name] for name in JUDGED) <= TOLERANCES["int8"].end_to_end:
                break
        self._expected = result
        self.graphs = [rounded if graph is talker else graph for graph in self.graphs]

    def fit_precision(self) -> dict[str, float]:
        """Chooses each graph's float32 layers. Returns the end-to-end errors, with rounding simulated."""
        shares_left = {graph.name: list(SHARES) for graph in self.graphs}
        to_blame = self.graphs
        while to_blame:
            chosen = {
                graph.name: choose_float32_layers(graph, self._target, shares_left[graph.name].pop(0))
                for graph in to_blame
            }
            self.graphs = [chosen.get(graph.name, graph) for graph in self.graphs]
            result = self._simulate_rounding()
            errors = differences(result, self._expected)
            if max(errors[name] for name in JUDGED) <= self._tolerance:
                break
            # The last share leaves nothing rounded, so an error is gone before its graphs have none left.
            suspects = [graph for graph in self.graphs if self._may_have_caused(graph, errors)]
            to_blame = [graph for graph in suspects if shares_left[graph.name]]
        return differences(result, self._exact)

    def check_engine(self, device: Device) -> dict[str, float]:
        """Rehearses on the exported float32 graphs, and refuses wrong ones. Returns the end-to-end errors."""
        result = self._rehearsal.perform(device, self._exact)
        errors = differences(result, self._expected)
        tolerances = dict.fromkeys(JUDGED, self._tolerance)
        if max(errors[name] for name in JUDGED) > self._tolerance:
            errors, tolerances = self._judge_in_float64(result)
        for name in JUDGED:
            if errors[name] > tolerances[name]:
                raise GraphError(
                    f"the exported graphs change the rehearsal's {name} by {errors[name]:.1e}, and may by "
                    f"{tolerances[name]:.1e}"
                )
        return differences(result, self._exact)

    def _simulate_rounding(self) -> RehearsalResult:
        def rounded_network(name: str) -> nn.Module:
            (graph,) = [graph for graph in self.graphs if graph.name == name]
            number_format = format_of(graph, self._target)
            return cast_to_format(graph.network, number_format, graph.float32_layers, simulate=True)

        return self._rehearsal.perform(NetworkDevice(rounded_network), self._exact)

    def _may_have_caused(self, graph: Graph, errors: dict[str, float]) -> bool:
        """Says whether the graph feeds the first result that is over the tolerance."""
        first = next(name for name in JUDGED if errors[name] > self._tolerance)
        if graph.models == DECODER:  # With the codes forced, only IndexTTS-2's mel depends on the talker.
            return first == "logits" or self._rehearsal.manifest.talker.needs_latents
        if graph.models == VOCODER:
            return first == "spectrum"
        return graph.models == ENCODERS or first != "logits"

    def _judge_in_float64(self, result: RehearsalResult) -> tuple[dict[str, float], dict[str, float]]:
        """Returns the errors against float64, and their tolerances.

        This is slow, but it shows when it is the float32 networks that are off, and not the exported graphs.
        """
        print("  Rehearsing in float64 too, to tell rounding from a fault", flush=True)
        precise = NetworkDevice(lambda name: in_float64(self._networks[name]), "float64")
        truth = self._rehearsal.perform(precise, self._exact)
        with ExitStack() as noise:
            for network in self._networks.values():
                noise.enter_context(jittered(network, seed=0))
            noisy = self._rehearsal.perform(NetworkDevice(self._networks.__getitem__), self._exact)
        plain_errors = differences(self._expected, truth)
        noisy_errors = differences(noisy, truth)
        tolerances = {
            name: max(self._tolerance, NOISE_MARGIN * plain_errors[name], NOISE_MARGIN * noisy_errors[name])
            for name in JUDGED
        }
        return differences(result, truth), tolerances
