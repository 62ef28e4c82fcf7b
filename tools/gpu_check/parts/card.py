"""Checks, within seconds, that the card and PyTorch get right the operations that the models rest on."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch.nn.functional import conv1d, scaled_dot_product_attention

from indextts_runtime.engines.torch_program import TorchDevice
from indextts_runtime.settings import MEBIBYTE

from ..assignment import Assignment
from ..verdicts import Verdicts

# These limit the relative L2 distance from float64. That of float32 is under the 3e-4 of TF32, and that of
# float16 is twice its epsilon.
LIMITS = {torch.float32: 1e-4, torch.float16: 2e-3}
# This factor takes the attention scores past float16's largest number, as trained weights nearly do.
LARGE_SCALE = 200


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    device = TorchDevice(assignment.device, assignment.settings.threads)
    verdicts.note(device.name)
    if device.is_gpu:
        free = torch.cuda.mem_get_info(device.torch_device)[0]
        verdicts.note(f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}")
        verdicts.note(f"{free // MEBIBYTE:,} of {device.gpu_bytes // MEBIBYTE:,} MiB are free")
    torch.manual_seed(0)
    heads = torch.randn(3, 2, 4, 128, 64)
    cases: dict[str, tuple[Callable[..., Tensor], list[Tensor]]] = {
        "matrix product": (torch.matmul, [torch.randn(64, 512), torch.randn(512, 512)]),
        "convolution": (conv1d, [torch.randn(1, 64, 256), torch.randn(64, 64, 7)]),
        "attention": (scaled_dot_product_attention, list(heads)),
        # Each query equals its own key, so no two scores tie.
        "attention with large scores": (
            scaled_dot_product_attention,
            [LARGE_SCALE * heads[0], LARGE_SCALE * heads[0], heads[2]],
        ),
    }
    with ThreadPoolExecutor(1) as worker:
        for name, (operation, inputs) in cases.items():
            for dtype, limit in LIMITS.items():
                rounded = [tensor.to(dtype) for tensor in inputs]
                expected = operation(*(tensor.double() for tensor in rounded))
                actual = worker.submit(_compute, operation, rounded, device.torch_device).result()
                error = float((actual.double() - expected).norm() / expected.norm())
                verdicts.within(f"{name} in {str(dtype).removeprefix('torch.')}", [error], limit)


def _compute(operation: Callable[..., Tensor], inputs: list[Tensor], place: torch.device) -> Tensor:
    """Runs the operation. On a GPU, the result is that of a replayed CUDA graph."""
    inputs = [tensor.to(place) for tensor in inputs]
    output = operation(*inputs)
    if place.type == "cuda":
        with torch.cuda.device(place):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                output = operation(*inputs)
            graph.replay()
            torch.cuda.synchronize()
    return output.cpu()
