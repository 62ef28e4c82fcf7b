"""Stretches a graph's reference cases to the shapes that a GPU serves.

TensorRT has kernels for each profile, and cuBLAS and cuDNN choose theirs by shape, so a small case proves
little of a large one. But the rows of a batch are independent, and padding changes no real frame. So a stored
case, repeated and padded, still has its stored answer. Where a graph takes no padding, a longer input shows
only that it runs within the memory cap and gives no NaN.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ..acoustic.flow_batching import FlowBatching, StepShape
from ..acoustic.vocoder import captured_windows
from ..engines.interface import Engine
from ..engines.kv_cache import open_cache
from ..engines.self_check import ReferenceCase, relative_error
from ..manifest.specs import MAX, OPT, GraphSpec
from ..repository.parts import Part, Repository
from ..tensors import Tensors
from .decoder_probes import DecoderProbes

Errors = Iterator[tuple[str, float]]  # Each names a shape, and has the relative error there.


@dataclass(frozen=True)
class Probe:
    """Holds one run's inputs, and what is known of its outputs."""

    inputs: Tensors
    expected: Tensors
    known: Mapping[str, tuple[slice, ...]] = field(default_factory=dict)  # Only this part of each is known.
    is_captured: bool = False  # Serving replays a CUDA graph at this shape.


def shape_errors(part: Part, graph: str, engine: Engine, cases: list[ReferenceCase], replay: bool) -> Errors:
    """Runs the graph at each shape. With `replay`, it uses the CUDA graphs that the stage has captured."""
    spec = part.spec(graph)
    seed = max(cases, key=lambda case: sum(array.size for array in case.inputs.values()))
    if isinstance(part, Repository) and graph == "gpt":
        yield from DecoderProbes(part, engine, cases).errors()
        return
    if isinstance(part, Repository) and graph == "flow_step":
        probes = _flow_probes(part, seed, engine.replays)
    elif isinstance(part, Repository) and graph == "bigvgan":
        probes = _vocoder_probes(part, seed, engine.replays)
    elif spec.state:  # Only the first case begins with an empty cache.
        probes = _batch_probes(spec, cases[0])
    else:
        probes = (probe for kind in (_batch_probes, _length_probes) for probe in kind(spec, seed))
    for probe in probes:
        yield _describe(spec, probe.inputs), _error(part, spec, engine, probe, replay and probe.is_captured)


def _error(part: Part, spec: GraphSpec, engine: Engine, probe: Probe, replay: bool) -> float:
    if spec.state:
        batch = len(next(iter(probe.inputs.values())))
        engine = open_cache(part.device, spec, batch, len(probe.inputs["span"])).bind(engine, 0, batch)
    outputs = {name: part.device.to_host(x) for name, x in engine.run(probe.inputs, replay).items()}
    errors = [np.nan if np.isnan(output).any() else 0 for output in outputs.values()]
    for name, expected in probe.expected.items():
        errors.append(relative_error(outputs[name][probe.known.get(name, ())], expected))
    return float(np.max(errors))


def _describe(spec: GraphSpec, inputs: Tensors) -> str:
    lengths = dict(spec.axis_lengths({name: array.shape for name, array in inputs.items()}))
    return ", ".join(f"{axis} {length}" for axis, length in lengths.items())


def _repeated(array: np.ndarray, length: int, axis: int = 0) -> np.ndarray:
    return array.take(range(length), axis, mode="wrap")


def _padded(array: np.ndarray, length: int, axis: int, in_front: bool = False) -> np.ndarray:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (length - array.shape[axis], 0) if in_front else (0, length - array.shape[axis])
    return np.pad(array, widths)


def _batch_probes(spec: GraphSpec, seed: ReferenceCase) -> Iterator[Probe]:
    """Repeats the case's rows to each profile's least, usual and greatest batch size."""
    for size in sorted({size for profile in spec.limits for size in profile[spec.batch_axis]} - {seed.batch}):
        case = seed.with_batch(spec, size)
        if case.is_served_by(spec):
            yield Probe(case.inputs, case.outputs)


def _length_probes(spec: GraphSpec, seed: ReferenceCase) -> Iterator[Probe]:
    """Repeats the case along every axis, to each profile's usual and greatest lengths."""
    for profile, bound in product(spec.limits, (OPT, MAX)):
        if len(profile) == 1:  # It has only a batch axis.
            continue
        inputs = seed.with_batch(spec, profile[spec.batch_axis][bound]).inputs
        for name, axes in spec.inputs.items():
            for index, axis in enumerate(axes):
                # No axis is cut, because another input may hold indices into it.
                if isinstance(axis, str) and profile[axis][bound] > inputs[name].shape[index]:
                    inputs[name] = _repeated(inputs[name], profile[axis][bound], index)
        yield Probe(inputs, {})


def _vocoder_probes(repository: Repository, seed: ReferenceCase, replays: bool) -> Iterator[Probe]:
    """Tries each batch size with the stored window and with the longest, and each captured shape."""
    spec, most = repository.spec("bigvgan"), repository.memory_plan.workload.vocoder_frames
    stored = seed.inputs["mel"].shape[1]
    captured = captured_windows(most) if replays else []
    sizes = range(1, repository.manifest.limits.max_batch_size + 1)
    for size, frames in dict.fromkeys([*captured, *((n, x) for n in sizes for x in (stored, most // n))]):
        case = seed.with_batch(spec, size)
        is_known = "lengths" in spec.inputs or frames == stored
        mel = (_padded if is_known else _repeated)(case.inputs["mel"], frames, 1)
        known = {"audio": np.s_[:, : case.outputs["audio"].shape[1]]}
        expected = case.outputs if is_known else {}
        yield Probe(case.inputs | {"mel": mel}, expected, known, (size, frames) in captured)


def _flow_probes(repository: Repository, seed: ReferenceCase, replays: bool) -> Iterator[Probe]:
    """Tries each batch size with the stored frames and with the most, and each captured shape."""
    spec, batching = repository.spec("flow_step"), FlowBatching(repository, replays)
    stored_target = seed.inputs["mel"].shape[1]
    stored_total = sum(seed.inputs[name].shape[-2] for name in ("context", "prompt") if name in seed.inputs)
    shapes = batching.captured_shapes() if replays else []
    for longest in batching.longest_shapes():
        shapes += [longest._replace(total_frames=stored_total, target_frames=stored_target), longest]
    for shape in shapes:
        case = seed.with_batch(spec, shape.batch_size)
        frames = np.s_[-stored_target:]
        known = {"velocity": np.s_[:, :, frames], "next_mel": np.s_[:, frames]}
        expected = {"velocity": case.outputs["velocity"][:, : shape.branches]}
        if shape.branches == case.inputs["weights"].shape[1]:
            expected["next_mel"] = case.outputs["next_mel"]
        # An engine that replays nothing never pads a lone request, and so does not mask it.
        is_known = replays or shape.batch_size > 1 or shape.total_frames == stored_total
        yield Probe(_padded_step(case.inputs, shape), expected if is_known else {}, known, shape.replay)


def _padded_step(stored: Tensors, shape: StepShape) -> Tensors:
    """Pads a flow step's inputs in front, as `S2Mel` does."""
    inputs = stored | {
        "mel": _padded(stored["mel"], shape.target_frames, 1, in_front=True),
        "weights": stored["weights"][:, : shape.branches],
    }
    lengths = {("context", "padding"): shape.total_frames}
    if "prompt" in stored:  # The context then holds only the halo and the target.
        frames = stored["context"].shape[2] - stored["mel"].shape[1] + shape.target_frames
        lengths = {("context", "padding"): frames, ("prompt", "prompt_padding"): shape.total_frames - frames}
    for (name, padding), length in lengths.items():
        inputs[name] = _padded(stored[name][:, : shape.branches], length, -2, in_front=True)
        inputs[padding] = stored[padding] + (length - stored[name].shape[-2])
    return inputs
