"""Has Inductor write its code for an H100 on a machine without one, and runs that code on the CPU.

The graph takes the torch engine's own way: it is traced, given our kernels and compiled with the engine's
options. The GPU is a double. Triton's interpreter runs the generated kernels, and torch's CPU operators
stand in for cuBLAS and cuDNN.
"""

import ast
import ctypes
import linecache
import re
import sys
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from torch._dynamo.device_interface import CudaInterface
from torch._inductor import config, scheduler
from torch._inductor.codegen.wrapper import PythonWrapperCodegen
from torch._inductor.graph import GraphLowering
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._prims_common import suggest_memory_format
from triton.backends.compiler import GPUTarget

from indextts_export.passes.tracing import strip_compiler_metadata, trace, tracing
from indextts_runtime.engines import compiler
from indextts_runtime.engines.cuda_graphs import positional_bind
from indextts_runtime.engines.fused_program import flatten
from indextts_runtime.engines.kernel_passes import kernel_names, with_kernels

GPU = torch.device("cuda", 0)
H100 = SimpleNamespace(
    name="H100",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 << 30,
    gcnArchName="",
)
# The interpreter's time goes by programs and not by elements. A short R0_BLOCK makes a reduction's loop turn.
BLOCKS = {"XBLOCK": 1 << 16, "YBLOCK": 256, "R0_BLOCK": 256}
MOST_ELEMENTS = 1 << 20  # Triton allows no larger tile.


@contextmanager
def pretending_to_have_an_h100():
    _allow_cuda_tensors_without_values()
    answers = {
        "get_device_properties": lambda device=None: H100,
        "get_device_capability": lambda device=None: (H100.major, H100.minor),
        "current_device": lambda: 0,
    }
    driver = SimpleNamespace(get_current_target=lambda: GPUTarget("cuda", 90, 32))
    with ExitStack() as stack:
        for patch in [
            mock.patch.multiple(torch.cuda, **answers),
            mock.patch.object(CudaInterface, "get_device_properties", lambda device=None: H100),
            mock.patch.object(scheduler, "has_triton", lambda: True),
            # This is torch's rule for cuDNN, which a build for CPUs lacks. A convolution follows its weight.
            mock.patch.object(
                torch._C,
                "_conv_determine_backend_memory_format",
                lambda x, weight, backend: suggest_memory_format(weight),
            ),
            mock.patch.object(triton.runtime.driver, "_active", driver),
            config.patch(force_disable_caches=True),
        ]:
            stack.enter_context(patch)
        yield


def _allow_cuda_tensors_without_values():
    """Lends the CPU's device guard, which does nothing, to CUDA. A build for CPUs could not trace without."""
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * 2).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    cpu, cuda = range(2)
    guards[cuda] = guards[cuda] or guards[cpu]


def program_for_the_gpu(graph, network, spec):
    """Returns the graph with our kernels in it, its weights, and the types of its inputs and state."""
    with tracing():
        exported = trace(graph, network, spec)
    strip_compiler_metadata(exported)
    module, weights, dtypes = flatten(exported, spec, GPU)
    return with_kernels(module, kernel_names(module)), weights, dtypes


@dataclass(frozen=True)
class GeneratedCode:
    """Holds the Python that Inductor wrote for one graph, and what it assumed of the axes."""

    source: str
    weights: list
    spec: object
    symbols: dict  # By the axis's name.
    guards: list

    @property
    def kernels(self):
        """Gives each Triton kernel's source by its name."""
        calls = [node for node in ast.walk(ast.parse(self.source)) if isinstance(node, ast.Call)]
        definitions = [call.args for call in calls if ast.unparse(call.func) == "async_compile.triton"]
        return {name.value: source.value for name, source, *_ in definitions}

    def broken_guards(self, lengths):
        values = {symbol: lengths[axis] for axis, symbol in self.symbols.items()}
        return [guard for guard in self.guards if not guard.xreplace(values)]

    def interpreted(self):
        """Returns the code as an engine's `Bind`, for tensors on the CPU."""
        source = re.sub(r"^from .* import .* as get_raw_stream$", "", self.source, flags=re.MULTILINE)
        source = source.replace("guards._empty_strided_cuda", "guards._empty_strided_cpu")
        source = source.replace("async_compile = AsyncCompile()", "")
        source = source.replace("torch.cuda._DeviceGuard(0)", "nullcontext()")
        source = source.replace("torch.cuda.set_device(0)", "pass")
        scope = {
            "__name__": "generated",
            "async_compile": SimpleNamespace(triton=InterpretedKernel, wait=lambda scope: None),
            "get_raw_stream": lambda card: 0,
            "nullcontext": nullcontext,
        }
        exec(source, scope)
        return positional_bind(lambda *inputs: scope["call"]([*self.weights, *inputs]), self.spec)


def generate(graph, network, spec):
    """Compiles as far as the source. The engine's own checks of the result all run."""
    module, weights, dtypes = program_for_the_gpu(graph, network, spec)
    sources = []

    def write_source(lowering):
        sources.append(lowering.codegen()[0].value)
        return SimpleNamespace(call=lambda arguments: None, runner=None, __file__="")

    with (
        pretending_to_have_an_h100(),
        mock.patch.object(GraphLowering, "compile_to_module", write_source),
        mock.patch.object(PythonWrapperCodegen, "generate_and_run_autotune_block", lambda wrapper: None),
    ):
        inputs, lengths = compiler.symbolic_inputs(spec, weights, dtypes, GPU)
        symbols = {axis: length.node.expr for axis, length in lengths.items()}
        compiler.compile_graph(module, inputs)
    (source,) = sources
    guards = [guard.expr for guard in inputs[0].fake_mode.shape_env.guards]
    return GeneratedCode(source, weights, spec, symbols, guards)


def load_kernel(name, source, **replacements):
    """Runs a kernel's source as a module. Triton reads the source again through `inspect`."""
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = f"/generated/{name}.py"
    linecache.cache[module.__file__] = (len(source), None, source.splitlines(keepends=True), module.__file__)
    with mock.patch.multiple(triton_helpers, set_driver_to_gpu=lambda: None, **replacements):
        exec(compile(source, module.__file__, "exec"), vars(module))
    return getattr(module, name)


class Libdevice:
    """Stands in for NVIDIA's library of mathematical functions, which the interpreter lacks."""

    def __getattr__(self, name):
        function = {"pow": np.power, "rsqrt": lambda x: 1 / np.sqrt(x)}.get(name) or getattr(np, name)

        def apply(*arguments):
            arrays = [x.handle.data if isinstance(x, tl.tensor) else x for x in arguments]
            like = max((x for x in arguments if isinstance(x, tl.tensor)), key=lambda x: x.handle.data.size)
            result = function(*arrays).astype(like.handle.data.dtype)
            return tl.tensor(type(like.handle)(result, like.handle.dtype), like.type)

        return apply


class InterpretedKernel:
    """Launches one generated kernel in Triton's interpreter, on the grid that Inductor would give it."""

    def __init__(self, name, source, device_str):
        def keep_meta(inductor_meta, **others):
            self._meta = inductor_meta
            return lambda kernel: kernel

        heuristics = dict.fromkeys(["pointwise", "reduction", "persistent_reduction"], keep_meta)
        with mock.patch.multiple(triton_heuristics, **heuristics):
            self._kernel = load_kernel(name, source, libdevice=Libdevice())
        self._source = source
        # A persistent reduction holds its whole row.
        self._row = int(found[1]) if (found := re.search(r"R0_BLOCK: tl.constexpr = (\d+)", source)) else 1

    def run(self, *arguments, stream):
        names = self._kernel.arg_names
        given = dict(zip(names, arguments, strict=False))
        blocks = {name: size for name, size in BLOCKS.items() if name in names}
        others = self._row * blocks.get("YBLOCK", 1) * blocks.get("R0_BLOCK", 1)
        if "XBLOCK" in blocks:
            blocks["XBLOCK"] = min(blocks["XBLOCK"], MOST_ELEMENTS // others, self._largest_block(given, "x"))
        if "YBLOCK" in blocks:
            blocks["YBLOCK"] = min(blocks["YBLOCK"], self._largest_block(given, "y"))
        grid = triton_heuristics.GridExpr.from_meta(self._meta, blocks).eval_slow(given)
        with np.errstate(all="ignore"):  # Masked lanes compute with anything.
            self._kernel[grid](*arguments, **blocks)

    def _largest_block(self, given, axis):
        """Inductor leaves out the mask of an axis whose length its own largest block divides."""
        length = given[f"{axis}numel"]
        has_mask = re.search(rf"{axis}mask = {axis}index <", self._source)
        return triton.next_power_of_2(length) if has_mask else length & -length
