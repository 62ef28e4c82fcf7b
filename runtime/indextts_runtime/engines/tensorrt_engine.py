"""TensorRT. Its working memory, outputs and KV cache are torch's, so that one bound covers them all."""

import importlib
from pathlib import Path
from typing import Any

import torch

from ..errors import InvalidInput, SetupError
from ..manifest.specs import GraphSpec
from .cuda_graphs import CudaGraphCapturer, CudaGraphEngine, Launch, Tensors
from .interface import updated
from .tensorrt_plan import PlanBuilder
from .torch_memory import ALIGNMENT, TorchMemory, is_aligned

OUTPUT_TYPES = {"FLOAT": torch.float32, "INT32": torch.int32}


def import_tensorrt() -> Any:
    """NVIDIA's container has the libraries already, so there only the bindings are installed."""
    problems = []
    for name in ("tensorrt", "tensorrt_bindings"):
        try:
            return importlib.import_module(name)
        except ImportError as error:
            problems.append(str(error))
    raise SetupError(f'TensorRT cannot be loaded ({"; ".join(problems)}). Install the "gpu" extra.')


class Plan:
    """One deserialised engine, and its execution contexts."""

    def __init__(self, trt: Any, engine: Any, spec: GraphSpec, place: torch.device) -> None:
        self._trt, self._engine, self._spec, self._place = trt, engine, spec, place
        self._contexts: dict[int, Any] = {}  # By profile, for runs that are not recorded.
        self._recorded_scratch = torch.empty(0, dtype=torch.uint8, device=place)
        for name in spec.state:
            if engine.get_aliased_input_tensor(updated(name)) != name:
                raise SetupError(f"TensorRT would copy '{name}' at each step instead of updating it in place")

    def bind(self, tensors: Tensors, lasting: bool) -> Launch:
        profile = self._spec.profile_for({name: tuple(tensor.shape) for name, tensor in tensors.items()})
        if profile is None:
            raise self._refusal(tensors)
        # A CUDA graph depends on the context that it was recorded from, which must then never change.
        context = self._new_context(profile) if lasting else self._shared_context(profile)
        for name, tensor in tensors.items():
            _check(context.set_input_shape(name, tuple(tensor.shape)), f"the shape of {name}")
        outputs = {name: self._output(context, name) for name in self._spec.outputs}
        in_place = {updated(name): tensors[name] for name in self._spec.state}
        for name, tensor in (tensors | outputs | in_place).items():
            if not is_aligned(tensor):  # Only state can be, as it cannot be copied.
                raise SetupError(
                    f"TensorRT needs each slot of '{name}' to be a multiple of {ALIGNMENT} bytes"
                )
            _check(context.set_tensor_address(name, tensor.data_ptr()), f"the address of {name}")
        scratch = self._scratch(context.update_device_memory_size_for_shapes(), lasting)
        context.set_device_memory(scratch.data_ptr(), scratch.numel())

        def launch(held: object = (tensors, scratch)) -> Tensors:  # TensorRT holds only their addresses.
            _check(context.execute_async_v3(self._stream()), "to run")
            return outputs

        return launch

    def _refusal(self, tensors: Tensors) -> InvalidInput:
        lengths = {
            axis: length
            for name, shape in self._spec.inputs.items()
            for axis, length in zip(shape, tensors[name].shape, strict=True)
            if isinstance(axis, str)
        }
        asked = ", ".join(f"{axis} {length}" for axis, length in lengths.items())
        built = "; or ".join(
            ", ".join(f"{axis} {limits[axis][0]} to {limits[axis][2]}" for axis in lengths)
            for limits in self._spec.limits
        )
        graph = Path(self._spec.path).stem
        return InvalidInput(f"'{graph}' cannot run with {asked}. On this server its plan takes {built}")

    def _new_context(self, profile: int) -> Any:
        context = self._engine.create_execution_context(
            self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        )
        _check(context is not None, "to make a context")
        _check(context.set_optimization_profile_async(profile, self._stream()), f"profile {profile}")
        return context

    def _shared_context(self, profile: int) -> Any:
        if profile not in self._contexts:
            self._contexts[profile] = self._new_context(profile)
        return self._contexts[profile]

    def _output(self, context: Any, name: str) -> torch.Tensor:
        dtype = OUTPUT_TYPES[self._engine.get_tensor_dtype(name).name]
        return torch.empty(tuple(context.get_tensor_shape(name)), dtype=dtype, device=self._place)

    def _scratch(self, size: int, lasting: bool) -> torch.Tensor:
        if lasting and size <= self._recorded_scratch.numel():
            return self._recorded_scratch
        scratch = torch.empty(size, dtype=torch.uint8, device=self._place)
        if lasting:
            self._recorded_scratch = scratch
        return scratch

    def _stream(self) -> int:
        return torch.cuda.current_stream(self._place).cuda_stream if self._place.type == "cuda" else 0


def _check(succeeded: bool, what: str) -> None:
    if not succeeded:
        raise RuntimeError(f"TensorRT refused {what}; its own message is in the server's log")


class TensorRtDevice(TorchMemory):
    def __init__(self, place: str) -> None:
        self._trt = trt = import_tensorrt()
        super().__init__(place, f"TensorRT {trt.__version__}")
        self._logger = trt.Logger(trt.Logger.WARNING)
        self._builder = PlanBuilder(trt, self._logger, self.name)
        self._runtime = trt.Runtime(self._logger)  # It must outlive its engines.
        self._capturer = CudaGraphCapturer(self.place)

    def open(self, path: Path, spec: GraphSpec) -> CudaGraphEngine:
        self.enter()  # A plan is built for, and loaded on, the thread's current card.
        engine = self._runtime.deserialize_cuda_engine(self._builder.plan(path, spec))
        if engine is None:
            raise SetupError(f"TensorRT cannot load the plan of {path}. Delete the .plan files beside it.")
        return CudaGraphEngine(Plan(self._trt, engine, spec, self.place).bind, spec, self, self._capturer)
