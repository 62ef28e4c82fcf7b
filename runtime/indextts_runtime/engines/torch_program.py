"""Runs each network's `torch.export` program with PyTorch, on a GPU or on the CPU.

Where the device fuses, the graphs that take most of the time are compiled, with our kernels in them.
"""

import warnings
from functools import partial
from pathlib import Path

import torch
from torch.export.passes import move_to_device_pass

from ..manifest.specs import GraphSpec
from .cuda_graphs import Bind, CudaGraphDevice, CudaGraphEngine, positional_bind
from .form_choice import fastest_form
from .fused_program import FusedProgram
from .fusion import verified_form, with_sampling_kernel
from .host_cpu import usable_cores
from .kernel_passes import kernel_names
from .torch_memory import flush_subnormals

# Triton uses no tensor cores before Ampere, and torch's own attention is then the faster.
NEEDS_AMPERE = {"left_padded_attention"}


class TorchDevice(CudaGraphDevice):
    """Implements `Device` with PyTorch."""

    def __init__(self, device_name: str, threads: int = 0, fuses: bool = False) -> None:
        super().__init__(device_name, f"PyTorch {torch.__version__}", fuses)
        flush_subnormals()
        torch.set_num_threads(threads or usable_cores())
        matmul = torch.backends.cuda.matmul
        # TF32 would make float32 less precise.
        matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
        # cuBLAS would otherwise sum the parts of a long product in half precision, where they can overflow.
        matmul.allow_fp16_reduced_precision_reduction = False
        matmul.allow_bf16_reduced_precision_reduction = False
        # cuDNN's attention would compile a kernel for each new prompt length, and some of its versions
        # mask with only -65,504.
        torch.backends.cuda.enable_cudnn_sdp(False)

    def limit(self, weight_bytes: int, working_bytes: int) -> None:
        """Bounds torch's allocator to both together, because here it holds the weights too."""
        super().limit(0, weight_bytes + working_bytes)

    def open(self, path: Path, spec: GraphSpec) -> CudaGraphEngine:
        self.make_current()
        with warnings.catch_warnings(action="ignore"):  # Loading warns about torch's own internals.
            bind = with_sampling_kernel(self, path, spec, self._load)
        return CudaGraphEngine(bind, spec, self)

    def _load(self, path: Path, spec: GraphSpec) -> Bind:
        exported = torch.export.load(path)
        if self.fuses and spec.compiled:
            return self._fuse(path, spec, FusedProgram(exported, spec, self.torch_device))
        # The guards would refuse a length of 1, which tracing sets aside. Export checks that it works.
        module = move_to_device_pass(exported, self.torch_device).module(check_guards=False)
        return positional_bind(module.forward, spec)

    def _fuse(self, path: Path, spec: GraphSpec, program: FusedProgram) -> Bind:
        """Tries each kernel by itself, so that a warning can name it, and compiles with those that work."""
        names = [
            name
            for name in kernel_names(program.module)
            if self._suits(name)
            and verified_form(self, path, spec, f"the kernel '{name}'", partial(program.uncompiled, [name]))
        ]

        def form_with(chosen: list[str]) -> Bind:
            build = partial(program.compiled, chosen, path, self.name)
            compiled = verified_form(self, path, spec, "the compiler", build, variant=str(chosen))
            return compiled or program.uncompiled(chosen)

        chosen, bind = fastest_form(self, path, spec, names, form_with)
        self.kernels_in_use.update(chosen)
        return bind

    def _suits(self, kernel: str) -> bool:
        is_old_gpu = self.is_gpu and torch.cuda.get_device_properties(self.torch_device).major < 8
        return not (is_old_gpu and kernel in NEEDS_AMPERE)
