"""Runs graphs with TensorRT.

Its scratch memory, outputs and KV cache are torch tensors, so that one bound covers them all.
"""

import importlib
from pathlib import Path
from typing import Any

import torch

from ..errors import EngineError, InvalidInput, SetupError
from ..manifest.specs import MAX, MIN, GraphSpec, updated
from .cuda_graphs import Bind, CudaGraphDevice, CudaGraphEngine, Launch, Tensors
from .fusion import with_sampling_kernel
from .tensorrt_plan import PlanBuilder
from .torch_memory import ALIGNMENT, is_aligned

OUTPUT_TYPES = {"FLOAT": torch.float32, "HALF": torch.float16, "BF16": torch.bfloat16, "INT32": torch.int32}


def import_tensorrt() -> Any:
    """Imports TensorRT. NVIDIA's container has the libraries, so there only the bindings are installed."""
    problems = []
    for name in ("tensorrt", "tensorrt_bindings"):
        try:
            return importlib.import_module(name)
        except ImportError as error:
            problems.append(str(error))
    raise EngineError(f'TensorRT cannot be loaded ({"; ".join(problems)}). Install the "gpu" extra.')


class Scratch:
    """Holds the working memory of all the plans in a process, whose runs take turns.

    It is kept between runs. Once freed, a small tensor could take a part of it, and then there would be no
    room for it under the cap.
    """

    def __init__(self, torch_device: torch.device) -> None:
        self._torch_device = torch_device
        self._buffer = self._allocate(0)

    def at_least(self, size: int) -> torch.Tensor:
        if size > self._buffer.numel():
            self._buffer = self._allocate(0)  # The smaller one goes first, unless a CUDA graph holds it.
            self._buffer = self._allocate(size)
        return self._buffer

    def _allocate(self, size: int) -> torch.Tensor:
        return torch.empty(size, dtype=torch.uint8, device=self._torch_device)


class Plan:
    """Holds one deserialised TensorRT engine and its execution contexts, and binds tensors to them."""

    def __init__(
        self, trt: Any, engine: Any, spec: GraphSpec, torch_device: torch.device, scratch: Scratch
    ) -> None:
        self._trt = trt
        self._engine = engine
        self._spec = spec
        self._torch_device = torch_device
        self._contexts: dict[int, Any] = {}  # Runs that are not captured share one for each profile.
        self._scratch = scratch
        for name in spec.updated_in_place:
            if engine.get_aliased_input_tensor(updated(name)) != name:
                raise SetupError(f"TensorRT would copy '{name}' at each step instead of updating it in place")

    def bind(self, tensors: Tensors, for_capture: bool) -> Launch:
        shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
        profile = self._spec.profile_for(shapes)
        if profile is None:
            raise self._shape_error(shapes)
        # A CUDA graph depends on the context that it was captured from, which must then never change.
        context = self._new_context(profile) if for_capture else self._shared_context(profile)
        for name, shape in shapes.items():
            _check(context.set_input_shape(name, shape), f"the shape of {name}")
        outputs = {name: self._output(context, name) for name in self._spec.all_outputs}
        in_place = {updated(name): tensors[name] for name in self._spec.updated_in_place}
        for name, tensor in (tensors | outputs | in_place).items():
            if not is_aligned(tensor):  # Only state can be misaligned, as everything else is copied if it is.
                raise SetupError(
                    f"TensorRT needs each slot of '{name}' to be a multiple of {ALIGNMENT} bytes"
                )
            _check(context.set_tensor_address(name, tensor.data_ptr()), f"the address of {name}")
        scratch = self._scratch.at_least(context.update_device_memory_size_for_shapes())
        context.set_device_memory(scratch.data_ptr(), scratch.numel())

        # TensorRT holds only addresses, so this default argument keeps the memory behind them alive.
        def launch(keep_alive: object = (tensors, scratch)) -> Tensors:
            _check(context.execute_async_v3(self._stream()), "to run")
            return outputs

        return launch

    def _shape_error(self, shapes: dict[str, tuple[int, ...]]) -> InvalidInput:
        lengths = dict(self._spec.axis_lengths(shapes))
        asked = ", ".join(f"{axis} {length}" for axis, length in lengths.items())
        built = "; or ".join(
            ", ".join(f"{axis} {profile[axis][MIN]} to {profile[axis][MAX]}" for axis in lengths)
            for profile in self._spec.limits
        )
        graph = Path(self._spec.path).stem
        return InvalidInput("", f"'{graph}' cannot run with {asked}. On this server its plan takes {built}")

    def _new_context(self, profile: int) -> Any:
        strategy = self._trt.ExecutionContextAllocationStrategy.USER_MANAGED
        context = self._engine.create_execution_context(strategy)
        _check(context is not None, "to make a context")
        _check(context.set_optimization_profile_async(profile, self._stream()), f"profile {profile}")
        return context

    def _shared_context(self, profile: int) -> Any:
        if profile not in self._contexts:
            self._contexts[profile] = self._new_context(profile)
        return self._contexts[profile]

    def _output(self, context: Any, name: str) -> torch.Tensor:
        dtype = OUTPUT_TYPES[self._engine.get_tensor_dtype(name).name]
        return torch.empty(tuple(context.get_tensor_shape(name)), dtype=dtype, device=self._torch_device)

    def _stream(self) -> int:
        if self._torch_device.type != "cuda":
            return 0
        return torch.cuda.current_stream(self._torch_device).cuda_stream


def _check(succeeded: bool, what: str) -> None:
    if not succeeded:
        raise RuntimeError(f"TensorRT refused {what}; its own message is in the server's log")


class TensorRtDevice(CudaGraphDevice):
    """Implements `Device` with TensorRT, and builds a graph's plan the first time that it opens the graph."""

    def __init__(self, device_name: str, fuses: bool = False) -> None:
        self._trt = trt = import_tensorrt()
        super().__init__(device_name, f"TensorRT {trt.__version__}", fuses)
        self._logger = trt.Logger(trt.Logger.WARNING)
        self._builder = PlanBuilder(trt, self._logger, self.name)
        self._scratch = Scratch(self.torch_device)
        self._runtime = trt.Runtime(self._logger)  # It must outlive its engines.

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        super().limit(weight_bytes, working_bytes)
        self._builder.workspace_bytes = working_bytes

    def open(self, path: Path, spec: GraphSpec) -> CudaGraphEngine:
        self.make_current()  # A plan is built for, and loaded on, the thread's current GPU.
        return CudaGraphEngine(with_sampling_kernel(self, path, spec, self._load), spec, self)

    def _load(self, path: Path, spec: GraphSpec) -> Bind:
        engine = self._runtime.deserialize_cuda_engine(self._builder.plan(path, spec))
        if engine is None:
            raise SetupError(f"TensorRT cannot load the plan of {path}. Delete the .plan files beside it.")
        return Plan(self._trt, engine, spec, self.torch_device, self._scratch).bind
