"""Fits an export of IndexTTS to the checkpoint's own activations, and measures what it costs end to end."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from indextts_runtime.audio.features import mel_spectrogram
from indextts_runtime.engines.interface import Device
from indextts_runtime.engines.self_check import relative_error, what_to_try

from ..errors import ExportError
from ..graphs.graph import Graph
from ..graphs.indextts import DECODER, ENCODERS, VOCODER
from ..graphs.target import Target
from ..passes.number_formats import cast_to_format, format_of
from .cases import cut_checks
from .mixed_precision import choose_float32_layers, watching_peaks
from .network_device import NetworkDevice
from .reference import NOISE_MARGIN, in_float64, jittered, offset_free_error, require_finite
from .rehearsal import Performance, Rehearsal
from .tolerances import limits_of

# A trained vocoder turns a tiny change of the mel into a shift of phase, which cannot be heard but changes
# every sample. So the waveform's error is reported, and it is its spectrum that has a limit.
LIMITED = ("logits", "mel", "spectrum")
# The shares of a graph's allowance to try, while errors that are small alone add up to too much.
SHARES = (1, 1 / 3, 1 / 9, 0)


def differences(actual: Performance, expected: Performance) -> dict[str, float]:
    errors = {
        "logits": offset_free_error(actual.logits, expected.logits),
        "mel": offset_free_error(actual.mel, expected.mel),
        "waveform": relative_error(actual.waveform, expected.waveform),
        # Magnitudes and not their logarithms, in which bands that are all but silent would count as much.
        "spectrum": relative_error(*(np.exp(mel_spectrogram(x.waveform)) for x in (actual, expected))),
    }
    return {name: float(np.nan_to_num(error, nan=np.inf, posinf=np.inf)) for name, error in errors.items()}


class Calibration:
    """Making one rehearses with the float32 networks. `graphs` then have real inputs for their checks."""

    def __init__(self, rehearsal: Rehearsal, graphs: list[Graph], target: Target) -> None:
        self._rehearsal, self._target, self._limit = rehearsal, target, limits_of(target).end_to_end
        self._networks = {graph.name: graph.network for graph in graphs}
        plain = NetworkDevice(self._networks.__getitem__)
        exact_solver = Target().solver
        solver = replace(rehearsal.manifest.s2mel, steps=exact_solver[0], guide_every=exact_solver[1])
        with ExitStack() as watches:
            peaks = {g.name: watches.enter_context(watching_peaks(g.network)) for g in graphs}
            self._exact = replace(rehearsal, manifest=replace(rehearsal.manifest, s2mel=solver)).perform(
                plain
            )
        for name, calls in self._exact.calls.items():
            for call in calls:
                require_finite(name, call.outputs)
        # A preset's solver is meant to give another result, so the limits apply beside the same solver.
        self._expected = self._exact
        if target.solver != exact_solver:
            self._expected = rehearsal.render_again(plain, self._exact)
        self.graphs = []
        for graph in graphs:
            inputs = [call.inputs for call in self._exact.calls.get(graph.name, [])]
            self.graphs.append(replace(graph, rehearsed=cut_checks(graph, inputs), peaks=peaks[graph.name]))

    def fit_precision(self) -> dict[str, float]:
        """Chooses each graph's float32 layers. Returns the cost, with the narrow format imitated."""
        to_blame = self.graphs
        for share in SHARES:
            # A share of 0 leaves nothing rounded, so the last round is always within the limit.
            retried = to_blame if share else self.graphs
            chosen = {graph.name: choose_float32_layers(graph, self._target, share) for graph in retried}
            self.graphs = [chosen.get(graph.name, graph) for graph in self.graphs]
            performance = self._imitate()
            errors = differences(performance, self._expected)
            if max(errors[name] for name in LIMITED) <= self._limit:
                break
            to_blame = [graph for graph in self.graphs if self._may_have_caused(graph, errors)]
        return differences(performance, self._exact)

    def check_engine(self, device: Device) -> dict[str, float]:
        """Rehearses on the exported float32 graphs, and refuses them if they are wrong. Returns the cost."""
        performance = self._rehearsal.perform(device, self._exact)
        errors, limits = differences(performance, self._expected), dict.fromkeys(LIMITED, self._limit)
        if max(errors[name] for name in LIMITED) > self._limit:
            errors, limits = self._judge_in_float64(performance)
        for name in LIMITED:
            if errors[name] > limits[name]:
                raise ExportError(
                    f"the exported graphs change the rehearsal's {name} by {errors[name]:.1e}, and may by "
                    f"{limits[name]:.1e}. {what_to_try(self._target.engine, self._target.precision)}"
                )
        return differences(performance, self._exact)

    def _imitate(self) -> Performance:
        graphs = {graph.name: graph for graph in self.graphs}
        device = NetworkDevice(
            lambda name: cast_to_format(
                graphs[name].network,
                format_of(graphs[name], self._target),
                keep_float32=graphs[name].float32_layers,
                simulate=True,
            )
        )
        return self._rehearsal.perform(device, self._exact)

    def _may_have_caused(self, graph: Graph, errors: dict[str, float]) -> bool:
        """Whether the graph feeds the first result that is over the limit."""
        first = next(name for name in LIMITED if errors[name] > self._limit)
        if graph.models == DECODER:  # With the codes forced, only IndexTTS-2's mel depends on the talker.
            return first == "logits" or self._rehearsal.manifest.talker.needs_latents
        if graph.models == VOCODER:
            return first == "spectrum"
        return graph.models == ENCODERS or first != "logits"

    def _judge_in_float64(self, performance: Performance) -> tuple[dict[str, float], dict[str, float]]:
        """The errors and their limits, when it may be the float32 networks that are off. This is slow."""
        print("  Rehearsing in float64 too, to tell rounding from a fault", flush=True)
        precise = NetworkDevice(lambda name: in_float64(self._networks[name]), "float64")
        truth = self._rehearsal.perform(precise, self._exact)
        with ExitStack() as noise:
            for network in self._networks.values():
                noise.enter_context(jittered(network, seed=0))
            noisy = self._rehearsal.perform(NetworkDevice(self._networks.__getitem__), self._exact)
        sound = [differences(each, truth) for each in (self._expected, noisy)]
        limits = {name: max(self._limit, *(NOISE_MARGIN * each[name] for each in sound)) for name in LIMITED}
        return differences(performance, truth), limits
