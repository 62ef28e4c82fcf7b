"""Runs each network's `torch.export` program with PyTorch, on a GPU or on the CPU."""

import warnings
from pathlib import Path

import torch
from torch.export.passes import move_to_device_pass

from ..manifest.specs import GraphSpec
from .cuda_graphs import CudaGraphCapturer, CudaGraphEngine, Launch, Tensors
from .host_cpu import usable_cores
from .torch_memory import TorchMemory, flush_subnormals


class TorchDevice(TorchMemory):
    """Implements `Device` with PyTorch."""

    def __init__(self, device_name: str, threads: int = 0) -> None:
        super().__init__(device_name, f"PyTorch {torch.__version__}")
        self._capturer = CudaGraphCapturer(self.torch_device)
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

    def limit(self, weights: int, others: int) -> None:
        """Bounds torch's allocator to both together, because here it holds the weights too."""
        super().limit(0, weights + others)

    def open(self, path: Path, spec: GraphSpec) -> CudaGraphEngine:
        self.make_current()
        with warnings.catch_warnings(action="ignore"):  # Loading warns about torch's own internals.
            program = move_to_device_pass(torch.export.load(path), self.torch_device)
            # The guards would refuse a length of 1, which tracing sets aside. Export checks that it works.
            module = program.module(check_guards=False)

        def bind(tensors: Tensors, for_capture: bool) -> Launch:
            arguments = [tensors[name] for name in [*spec.inputs, *spec.state]]

            def launch() -> Tensors:
                result = module.forward(*arguments)
                outputs = result if isinstance(result, tuple) else (result,)
                return dict(zip(spec.outputs, outputs, strict=False))

            return launch

        return CudaGraphEngine(bind, spec, self, self._capturer)
