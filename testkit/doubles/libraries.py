"""Imitates what runs a graph on a card: a torch program, a TensorRT plan or an ONNX Runtime session."""

import math
import sys
import threading
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

from indextts_runtime.engines import onnx_cuda, tensorrt_engine, torch_program
from indextts_runtime.manifest.specs import updated

CUBLAS_WORKSPACE = 32 << 20  # torch keeps one for each thread and stream. This is the largest, Hopper's.


@contextmanager
def installed(cuda, networks):
    """`networks` are those of `full_size`, by their graphs' names."""
    workspaces = {}
    tensorrt = SimpleNamespace(
        __version__="double",
        Logger=mock.Mock(),
        ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED="user"),
        Runtime=lambda logger: SimpleNamespace(deserialize_cuda_engine=lambda plan: plan),
    )

    def build(path, spec):
        return CudaEngine(cuda, networks[Path(path).name], spec)

    cuda.plan_builder = SimpleNamespace(plan=build)

    def session(path, options, providers, enable_fallback):
        return Session(cuda, networks[Path(path).name], providers[0][1]["device_id"])

    onnxruntime = SimpleNamespace(
        __version__="double",
        get_available_providers=lambda: [onnx_cuda.PROVIDER],
        preload_dlls=lambda: None,
        InferenceSession=session,
    )
    replacements = [
        (torch.export, "load", lambda path: networks[Path(path).name]),
        (
            torch_program,
            "move_to_device_pass",
            lambda net, place: Program(cuda, net, place.index, workspaces),
        ),
        (tensorrt_engine, "PlanBuilder", lambda *_: cuda.plan_builder),
        (onnx_cuda, "onnxruntime", onnxruntime),
        (torch, "from_dlpack", lambda tensor: tensor),
    ]
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(mock.patch.object(*replacement))
        sys.modules["tensorrt"], real = tensorrt, sys.modules.get("tensorrt")
        stack.callback(lambda: sys.modules.update(tensorrt=real) if real else sys.modules.pop("tensorrt"))
        yield


class Program:
    """Takes from the allocator what the network's operators would, in their order."""

    def __init__(self, cuda, network, card, workspaces):
        self.cuda, self.network, self.card, self.workspaces = cuda, network, card, workspaces
        for size in network.weights:
            cuda.allocate(size, card)

    def module(self, check_guards):
        return self

    def forward(self, *arguments):
        cuda, card = self.cuda, self.card
        allocator, stream = cuda.allocators[card], cuda.current_stream(card)
        pool = cuda.thread.capture and cuda.thread.capture.pool
        with torch._C.DisableTorchFunction():
            cuda.launch(stream, [cuda.memory_of(tensor) for tensor in arguments], self.network.graph.name)
            shapes = {name: x.shape for name, x in zip(self.network.types, arguments, strict=True)}
            footprint, blocks = self.network.footprint(shapes), {}
            try:
                for index, (number, size) in enumerate(footprint.events):
                    if size > 0:
                        blocks[number] = allocator.allocate(size, stream, pool)
                    else:
                        allocator.free(blocks.pop(number))
                    if not index and (user := (threading.get_ident(), stream)) not in self.workspaces:
                        self.workspaces[user] = allocator.allocate(CUBLAS_WORKSPACE, stream, pool)
            except torch.OutOfMemoryError:
                for block in blocks.values():
                    allocator.free(block)
                raise
            outputs = []
            for number, shape, dtype in footprint.outputs:
                outputs.append(torch.empty(shape, dtype=dtype, device="meta"))
                cuda.launch(stream, [cuda.adopt(outputs[-1], card, blocks[number])])
        return tuple(outputs)


class CudaEngine:
    """It belongs to the card that was current when it was loaded."""

    def __init__(self, cuda, network, spec):
        self.cuda, self.network, self.spec, self.card = cuda, network, spec, cuda.thread.card
        self.axes = spec.inputs | spec.state
        for shapes in map(self.largest, range(len(spec.limits))):
            cache = sum(math.prod(shapes[name]) * network.types[name].itemsize for name in spec.state)
            cuda.require(
                spec.weight_bytes + cache < cuda.card_bytes, "a profile whose cache exceeds the card"
            )
        is_fixed = all(isinstance(spec.state[name][2], int) for name in spec.updated_in_place)
        cuda.require(is_fixed, "a KV cache that is updated in place, and has no fixed length")

    def largest(self, profile):
        most = {axis: limits[2] for axis, limits in self.spec.limits[profile].items()}
        if "total_frames" in most:  # A flow step cannot run without a prompt.
            most["frames"] = min(most["frames"], most["total_frames"] - 86)
        return {name: [most.get(n, n) for n in shape] for name, shape in self.axes.items()}

    def scratch(self, profile):
        """An estimate: what torch needs at the profile's largest shapes, which bound what TensorRT asks for.

        TensorRT also copies one layer's keys and values.
        """
        shapes, types = self.largest(profile), self.network.types
        copies = sum(math.prod(shapes[name]) * types[name].itemsize for name in list(self.spec.state)[:2])
        return self.network.footprint(shapes).peak + copies

    def get_aliased_input_tensor(self, name):
        """Assumes the alias, as this double has no graph. test_tensorrt.py checks it on the real graphs."""
        return next((state for state in self.spec.updated_in_place if updated(state) == name), None)

    def output(self, name, shapes):
        """Returns an output's shape and type."""
        if name in self.spec.outputs:
            return self.network.footprint(shapes).outputs[self.spec.outputs.index(name)][1:]
        (state,) = [state for state in self.spec.state if updated(state) == name]
        slots, heads, _, head_size = shapes[state]
        return (slots, heads, shapes["rows"][1], head_size), self.network.types[state]

    def get_tensor_dtype(self, name):
        names = {torch.float32: "FLOAT", torch.float16: "HALF", torch.int32: "INT32"}
        return SimpleNamespace(name=names[self.output(name, self.largest(0))[1]])

    def create_execution_context(self, strategy):
        self.cuda.require(not self.cuda.thread.capture, "a TensorRT context made during a capture")
        self.cuda.require(self.cuda.thread.card == self.card, "TensorRT called with another card current")
        return ExecutionContext(self)


class ExecutionContext:
    """Holds its caller to the rules that NvInferRuntime.h states."""

    def __init__(self, engine):
        self.engine, self.cuda = engine, engine.cuda
        self.shapes, self.addresses, self.scratch, self.has_run = {}, {}, 0, False

    def set_optimization_profile_async(self, profile, stream):
        self.profile = profile
        return bool(self._stream(stream))

    def set_input_shape(self, name, shape):
        self.has_run &= self.shapes.get(name) == shape
        self.shapes[name] = shape
        bounds = (self.engine.spec.limits[self.profile].get(n, [n] * 3) for n in self.engine.axes[name])
        return all(low <= length <= high for length, (low, _, high) in zip(shape, bounds, strict=True))

    def get_tensor_shape(self, name):
        return self.engine.output(name, self.shapes)[0]

    def set_tensor_address(self, name, address):
        self.cuda.require(address % 256 == 0, f"'{name}' is at {address % 256} past a multiple of 256 bytes")
        self.addresses[name] = address
        return True

    def update_device_memory_size_for_shapes(self):
        return self.engine.scratch(self.profile)

    def set_device_memory(self, address, size):
        self.scratch = size
        self.set_tensor_address("scratch", address)

    def execute_async_v3(self, stream):
        cuda = self.cuda
        cuda.require(self.scratch >= self.update_device_memory_size_for_shapes(), "too little scratch memory")
        cuda.require(self.has_run or not cuda.thread.capture, "a capture of the first run at a new shape")
        memories = [cuda.memory_at(address) for address in self.addresses.values()]
        cuda.launch(self._stream(stream), memories, self.engine.network.graph.name)
        self.has_run = True
        return True

    def _stream(self, handle):
        self.cuda.require(
            self.cuda.thread.card == self.engine.card, "TensorRT called with another card current"
        )
        self.cuda.require(handle != 0, "TensorRT on the default stream, where it synchronises the card")
        return self.cuda.stream_of(handle)


class Session:
    """It runs on a stream of its own, and waits for that before it returns. Its arena is not counted."""

    def __init__(self, cuda, network, card):
        self.cuda, self.network, self.stream = cuda, network, cuda.new_stream(card)

    def get_providers(self):
        return [onnx_cuda.PROVIDER]

    def io_binding(self):
        return Binding()

    def run_with_iobinding(self, binding):
        self.cuda.launch(
            self.stream, [self.cuda.memory_at(address) for address in binding.addresses.values()]
        )
        self.stream.synchronize()
        binding.outputs = [
            torch.empty(shape, dtype=dtype, device=f"cuda:{self.stream.card}")
            for _, shape, dtype in self.network.footprint(binding.shapes).outputs
        ]


class Binding:
    """Imitates ONNX Runtime's I/O binding."""

    def __init__(self):
        self.shapes, self.addresses, self.outputs = {}, {}, []

    def bind_input(self, name, kind, card, dtype, shape, address):
        self.shapes[name], self.addresses[name] = shape, address

    def bind_output(self, name, *place):
        """The session makes the outputs."""

    def get_outputs_as_ortvaluevector(self):
        return SimpleNamespace(dlpack_at=self.outputs.__getitem__)
