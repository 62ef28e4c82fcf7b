"""Builds TensorRT plans from ONNX graphs, and keeps each beside its graph.

`trt` is the TensorRT module. It is an argument so that TensorRT-RTX, which builds without a GPU, can run
this same code.
"""

import json
import re
from pathlib import Path
from typing import Any

from filelock import FileLock

from ..errors import SetupError
from ..manifest.specs import MAX, MIN, OPT, GraphSpec, Profile

# A plan's file holds the length of a header, the header in JSON, and then the plan.
LENGTH_BYTES = 4
MAX_HEADER_BYTES = 1 << 16


class PlanBuilder:
    """Builds plans for one `target`, which names a GPU and a TensorRT version. A plan works on no other."""

    def __init__(self, trt: Any, logger: Any, target: str) -> None:
        self._trt = trt
        self._logger = logger
        self._target = target
        self.workspace_bytes = 0  # A plan's kernels may need this much scratch memory. 0 means any amount.

    def plan(self, graph: Path, spec: GraphSpec) -> bytes:
        """Returns the stored plan if it was built for this target from this graph, or else builds one."""
        # Each kind of GPU has its own file, so that different GPUs can share a repository.
        gpu = re.sub(r"\W+", "-", self._target.partition(",")[0]).strip("-").lower()
        path = graph.with_suffix(f".{gpu}.plan")
        header = {"built_for": self._target, "graph_bytes": graph.stat().st_size, "limits": spec.limits}
        if (plan := _load_plan(path, header)) is not None:
            return plan
        repository = graph.parents[2]
        try:
            # Builds take turns, because each times its kernels and needs the GPU to itself.
            with FileLock(repository / "tensorrt.lock"):
                plan = _load_plan(path, header)  # Another process may have built it meanwhile.
                if plan is None:
                    print(f"Building {graph.stem} for {self._target}", flush=True)
                    plan = self._build(graph, spec, repository / f"timing.{gpu}.cache")
                    _save_plan(path, header, plan)
        except OSError as error:
            raise SetupError(
                f"{graph.name} has no plan for {self._target}, and one cannot be stored ({error}). "
                "Start the server once with the repository writable."
            ) from error
        return plan

    def parse(self, builder: Any, graph: Path) -> tuple[Any, Any]:
        """Returns the graph's network, and the parser, which owns the weights and so must be kept alive."""
        trt = self._trt
        # In a strongly typed network, TensorRT may not lower the precision that export gave each layer.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse_from_file(str(graph)):
            errors = "\n".join(str(parser.get_error(i)) for i in range(parser.num_errors))
            raise SetupError(f"TensorRT cannot parse {graph}:\n{errors}")
        self._adjust_attention(network)
        return network, parser

    def _adjust_attention(self, network: Any) -> None:
        trt = self._trt
        layers = [network.get_layer(i) for i in range(network.num_layers)]
        # ONNX Runtime, which checks these graphs, wants a padding mask repeated for each query. TensorRT
        # broadcasts the mask itself, and would otherwise hold every layer's copy at once.
        unrepeated_masks = {
            layer.get_output(0).name: layer.get_input(0)
            for layer in layers
            if layer.type == trt.LayerType.SLICE and tuple(layer.get_input(0).shape)[1:-1] == (1, 1)
        }
        for layer in layers:
            if layer.type == trt.LayerType.ATTENTION_INPUT:
                # A fused kernel is used where there is one. Without this, the build would fail elsewhere.
                layer.__class__ = trt.IAttentionInputLayer
                layer.attention.decomposable = True
                mask = layer.attention.mask
                if mask is not None and mask.name in unrepeated_masks:
                    layer.attention.mask = unrepeated_masks[mask.name]

    def _build(self, graph: Path, spec: GraphSpec, timing_file: Path) -> bytes:
        trt = self._trt
        builder = trt.Builder(self._logger)
        network, _parser = self.parse(builder, graph)
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)
        if self.workspace_bytes:  # TensorRT would otherwise choose kernels as if it had the whole card.
            config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, self.workspace_bytes)
        # This makes a verbose log list every kernel, with the types of its tensors.
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        for limits in spec.limits:
            profile = builder.create_optimization_profile()
            for name, shape in (spec.inputs | spec.state).items():
                profile.set_shape(name, *(_shape_at(bound, shape, limits) for bound in (MIN, OPT, MAX)))
            config.add_optimization_profile(profile)

        timings = config.create_timing_cache(timing_file.read_bytes() if timing_file.exists() else b"")
        if timings is None or not config.set_timing_cache(timings, False):
            # The stored timings are damaged, or come from another version.
            timings = config.create_timing_cache(b"")
            config.set_timing_cache(timings, False)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise SetupError(f"TensorRT cannot build {graph}; its messages are above")
        _write_atomically(timing_file, bytes(timings.serialize()))
        return bytes(plan)


def _shape_at(bound: int, shape: list[int | str], profile: Profile) -> list[int]:
    """Gives each named axis of `shape` the profile's `MIN`, `OPT` or `MAX` length."""
    return [profile[axis][bound] if isinstance(axis, str) else axis for axis in shape]


def _load_plan(path: Path, header: dict[str, Any]) -> bytes | None:
    """Returns the plan in the file, or None unless it is complete and was saved with this header."""
    try:
        with path.open("rb") as file:
            header_bytes = int.from_bytes(file.read(LENGTH_BYTES))
            stored = json.loads(file.read(min(header_bytes, MAX_HEADER_BYTES)))
            plan = file.read()
    except (OSError, ValueError):
        return None
    return plan if stored == header | {"plan_bytes": len(plan)} else None


def _save_plan(path: Path, header: dict[str, Any], plan: bytes) -> None:
    encoded = json.dumps(header | {"plan_bytes": len(plan)}).encode()
    _write_atomically(path, len(encoded).to_bytes(LENGTH_BYTES), encoded, plan)


def _write_atomically(path: Path, *parts: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        file.writelines(parts)
    partial.replace(path)
