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
from ..manifest.specs import GraphSpec

LENGTH_BYTES = 4


class PlanBuilder:
    def __init__(self, trt: Any, logger: Any, target: str) -> None:
        """`target` names the GPU and the TensorRT version. A plan works on no other."""
        self._trt, self._logger, self._target = trt, logger, target

    def plan(self, graph: Path, spec: GraphSpec) -> bytes:
        """The stored plan if it was built for this target from this graph, or else a new one."""
        # One file for each kind of GPU, so that different cards can share a repository.
        slug = re.sub(r"\W+", "-", self._target.partition(",")[0]).strip("-").lower()
        path = graph.with_suffix(f".{slug}.plan")
        record = {"built_for": self._target, "graph_bytes": graph.stat().st_size, "limits": spec.limits}
        if (plan := _read(path, record)) is not None:
            return plan
        try:
            # Builds take turns, because each times its kernels and needs the GPU to itself.
            with FileLock(graph.parents[2] / "tensorrt.lock"):
                if (plan := _read(path, record)) is None:
                    print(f"Building {graph.stem} for {self._target}", flush=True)
                    plan = self._build(graph, spec, graph.parents[2] / f"timing.{slug}.cache")
                    header = json.dumps(record | {"plan_bytes": len(plan)}).encode()
                    _replace(path, len(header).to_bytes(LENGTH_BYTES), header, plan)
        except OSError as error:
            raise SetupError(
                f"{graph.name} has no plan for {self._target}, and one cannot be stored ({error}). "
                "Start the server once with the repository writable."
            ) from error
        return plan

    def parse(self, builder: Any, graph: Path) -> tuple[Any, Any]:
        """The network, and the parser, which owns its weights."""
        trt = self._trt
        # Strongly typed: each layer has the precision that export gave it, and TensorRT may not lower it.
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, self._logger)
        if not parser.parse_from_file(str(graph)):
            errors = "\n".join(str(parser.get_error(i)) for i in range(parser.num_errors))
            raise SetupError(f"TensorRT cannot parse {graph}:\n{errors}")

        layers = [network.get_layer(i) for i in range(network.num_layers)]
        # ONNX Runtime, which checks these graphs, wants a padding mask repeated for each query. TensorRT
        # broadcasts one row itself, and would otherwise hold every layer's copy at once.
        single_rows = {
            layer.get_output(0).name: layer.get_input(0)
            for layer in layers
            if layer.type == trt.LayerType.SLICE and tuple(layer.get_input(0).shape)[1:-1] == (1, 1)
        }
        for layer in layers:
            if layer.type == trt.LayerType.ATTENTION_INPUT:
                # A fused kernel is used where there is one. Without this, the build would fail elsewhere.
                layer.__class__ = trt.IAttentionInputLayer
                layer.attention.decomposable = True
                if (mask := layer.attention.mask) is not None and mask.name in single_rows:
                    layer.attention.mask = single_rows[mask.name]
        return network, parser

    def _build(self, graph: Path, spec: GraphSpec, timing_file: Path) -> bytes:
        trt = self._trt
        builder = trt.Builder(self._logger)
        network, _parser = self.parse(builder, graph)
        config = builder.create_builder_config()
        config.clear_flag(trt.BuilderFlag.TF32)
        # So that a verbose log lists every kernel, with the types of its tensors.
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
        for limits in spec.limits:
            profile = builder.create_optimization_profile()
            for name, shape in (spec.inputs | spec.state).items():
                profile.set_shape(
                    name, *([limits[n][i] if isinstance(n, str) else n for n in shape] for i in range(3))
                )
            config.add_optimization_profile(profile)

        timings = config.create_timing_cache(timing_file.read_bytes() if timing_file.exists() else b"")
        if timings is None or not config.set_timing_cache(timings, False):  # Another version's, or damaged.
            timings = config.create_timing_cache(b"")
            config.set_timing_cache(timings, False)
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise SetupError(f"TensorRT cannot build {graph}; its messages are above")
        _replace(timing_file, bytes(timings.serialize()))
        return bytes(plan)


def _read(path: Path, record: dict[str, Any]) -> bytes | None:
    try:
        with path.open("rb") as file:
            stored = json.loads(file.read(min(int.from_bytes(file.read(LENGTH_BYTES)), 1 << 16)))
            plan = file.read()
    except (OSError, ValueError):
        return None
    return plan if stored == record | {"plan_bytes": len(plan)} else None


def _replace(path: Path, *parts: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    with partial.open("wb") as file:
        file.writelines(parts)
    partial.replace(path)
