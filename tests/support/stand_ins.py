"""These stand-ins run the GPU engines' own code, and their graphs, on ONNX Runtime's CPU kernels.

They test our logic. They cannot show that a GPU library behaves as its documentation says.
"""

import enum
from types import SimpleNamespace

import onnx
import onnxruntime

from indextts_runtime.engines.cuda_graphs import CudaGraphDevice, CudaGraphEngine
from indextts_runtime.engines.host_cpu import instruction_set
from indextts_runtime.engines.onnx_cpu import session_options
from indextts_runtime.engines.onnx_cuda import BoundOnnxEngine
from indextts_runtime.engines.tensorrt_engine import Plan, Scratch
from indextts_runtime.manifest.specs import updated
from indextts_runtime.repository.parts import Repository
from indextts_runtime.settings import Settings

DataType = enum.Enum("DataType", {"FLOAT": 1, "INT32": 6, "BOOL": 9, "HALF": 10})  # With ONNX's numbers.
TYPES = {"float": DataType.FLOAT, "int32": DataType.INT32, "bool": DataType.BOOL, "float16": DataType.HALF}
TENSORRT = SimpleNamespace(ExecutionContextAllocationStrategy=SimpleNamespace(USER_MANAGED="user"))


def on_device(root, device, **settings):
    repository = Repository.open(root, Settings(**{"max_sequences": 3} | settings))
    vars(repository)["device"] = device
    return repository


class CpuSessions(CudaGraphDevice):
    """A device of this kind keeps torch's tensors on the CPU, and computes with ONNX Runtime."""

    def __init__(self):
        super().__init__("cpu", "stand-in", fuses=False)

    def session(self, path):
        options = session_options(1)
        if (kernels := path.with_name(f"kernels-{instruction_set()}.so")).exists():
            options.register_custom_ops_library(str(kernels))
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class BoundOnCpu(CpuSessions):
    """Runs the code of ONNX Runtime's CUDA engine on the CPU."""

    def open(self, path, spec):
        return BoundOnnxEngine(self.session(path), spec, self, {})


class PlansOnCpu(CpuSessions):
    """Runs the code of the TensorRT engine on the CPU."""

    def open(self, path, spec):
        engine = CudaEngine(self.session(path), path, spec)
        plan = Plan(TENSORRT, engine, spec, self.torch_device, Scratch(self.torch_device))
        return CudaGraphEngine(plan.bind, spec, self)


class CudaEngine:
    """Stands in for TensorRT's `ICudaEngine`, and answers from the ONNX graph as TensorRT would."""

    def __init__(self, session, path, spec):
        self.session, self.spec = session, spec
        # TensorRT makes each TensorScatter a KVCacheUpdate layer, the only kind that writes to its input.
        nodes = onnx.load(path, load_external_data=False).graph.node
        self.aliases = {node.output[0]: node.input[0] for node in nodes if node.op_type == "TensorScatter"}
        self.tensors = {tensor.name: tensor for tensor in session.get_inputs() + session.get_outputs()}

    def get_aliased_input_tensor(self, name):
        return self.aliases.get(name)

    def get_tensor_dtype(self, name):
        return TYPES[self.tensors[name].type.removeprefix("tensor(").removesuffix(")")]

    def create_execution_context(self, strategy):
        return ExecutionContext(self)


class ExecutionContext:
    """Holds its caller to the rules that NvInferRuntime.h states."""

    def __init__(self, engine):
        self.engine, self.shapes, self.addresses, self.scratch = engine, {}, {}, 0

    def set_optimization_profile_async(self, profile, stream):
        self.limits = self.engine.spec.limits[profile]
        return not self.shapes

    def set_input_shape(self, name, shape):
        self.shapes[name] = shape
        axes = (self.engine.spec.inputs | self.engine.spec.state)[name]
        bounds = (self.limits.get(axis, [axis] * 3) for axis in axes)
        return all(low <= length <= high for length, (low, _, high) in zip(shape, bounds, strict=True))

    def get_tensor_shape(self, name):
        tensors = self.engine.tensors
        known = {
            axis: length
            for input_name, shape in self.shapes.items()
            for axis, length in zip(tensors[input_name].shape, shape, strict=True)
        }
        return [eval(str(axis), {"__builtins__": {}}, known) for axis in tensors[name].shape]

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return name in self.engine.tensors

    def update_device_memory_size_for_shapes(self):
        return sum(map(sum, self.shapes.values()))

    def set_device_memory(self, address, size):
        self.scratch = size

    def execute_async_v3(self, stream):
        assert self.scratch >= self.update_device_memory_size_for_shapes()
        assert all(
            self.addresses[name] == self.addresses[updated(name)]
            for name in self.engine.spec.updated_in_place
        )
        binding = self.engine.session.io_binding()
        for name in self.engine.tensors:
            bind = binding.bind_input if name in self.shapes else binding.bind_output
            dtype = self.engine.get_tensor_dtype(name).value
            bind(name, "cpu", 0, dtype, self.get_tensor_shape(name), self.addresses[name])
        self.engine.session.run_with_iobinding(binding)
        return True
