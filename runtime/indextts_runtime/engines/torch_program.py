"""PyTorch, running the `torch.export` program of each network, on a GPU or on the CPU."""

import warnings
from pathlib import Path

import torch
from torch.export.passes import move_to_device_pass

from ..manifest.specs import GraphSpec
from .cuda_graphs import CudaGraphCapturer, CudaGraphEngine, Launch, Tensors
from .host_cpu import usable_cores
from .torch_memory import TorchMemory, flush_subnormals


class TorchDevice(TorchMemory):
    def __init__(self, place: str, threads: int = 0) -> None:
        super().__init__(place, f"PyTorch {torch.__version__}")
        self._capturer = CudaGraphCapturer(self.place)
        flush_subnormals()
        torch.set_num_threads(threads or usable_cores())
        products = torch.backends.cuda.matmul
        # So that float32 means float32.
        torch.backends.cudnn.allow_tf32 = products.allow_tf32 = False
        # cuBLAS would otherwise sum the parts of a long product in half precision, where they can overflow.
        products.allow_fp16_reduced_precision_reduction = False
        products.allow_bf16_reduced_precision_reduction = False
        # It would compile a kernel for each new prompt length, and some versions mask with only -65,504.
        torch.backends.cuda.enable_cudnn_sdp(False)

    def limit(self, weights: int, others: int) -> None:
        super().limit(0, weights + others)

    def open(self, path: Path, spec: GraphSpec) -> CudaGraphEngine:
        self.enter()
        with warnings.catch_warnings(action="ignore"):  # Notices about torch's own internals.
            # The guards would refuse a length of 1, which tracing sets aside. Export checks that it works.
            module = move_to_device_pass(torch.export.load(path), self.place).module(check_guards=False)

        def bind(tensors: Tensors, lasting: bool) -> Launch:
            arguments = [tensors[name] for name in [*spec.inputs, *spec.state]]

            def launch() -> Tensors:
                result = module.forward(*arguments)
                return dict(
                    zip(spec.outputs, result if isinstance(result, tuple) else [result], strict=False)
                )

            return launch

        return CudaGraphEngine(bind, spec, self, self._capturer)
