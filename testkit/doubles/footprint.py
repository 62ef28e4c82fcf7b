"""Finds the tensors that one run of a network makes and frees, by running it on the meta device."""

from dataclasses import dataclass
from itertools import accumulate

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from indextts_runtime.kernels import operators

aten = torch.ops.aten
NEED_DENSE_INPUT = {aten.linear, aten.conv1d, aten.conv2d, aten.conv_transpose1d, aten.matmul}
# Meta kernels are slow, and layers repeat. This holds the results' layouts, by operator and arguments.
LAYOUTS = {}


@dataclass(frozen=True)
class Footprint:
    """Lists the allocations of one run in their order, and its outputs."""

    events: list  # A tensor's number and its bytes, which are negative where it is freed.
    outputs: list  # Each one's number, shape and type.

    @property
    def peak(self):
        return max(accumulate(size for _, size in self.events))


def measure(network, arguments, outputs):
    """Each tensor is freed after its last use, as in an exported program."""
    with torch.inference_mode(), Tracer() as tracer:
        result = network(*arguments)
    results = (result if isinstance(result, tuple) else (result,))[:outputs]
    kept = [tracer.numbers[id(x.untyped_storage())] for x in results]
    timeline = [(born, 0, number, size) for number, (born, _, size, _) in enumerate(tracer.lives)]
    timeline += [
        (last, 1, number, -size)
        for number, (_, last, size, _) in enumerate(tracer.lives)
        if number not in kept
    ]
    return Footprint(
        [event[2:] for event in sorted(timeline)],
        [(number, x.shape, x.dtype) for number, x in zip(kept, results, strict=True)],
    )


class Tracer(TorchDispatchMode):
    """Notes when each tensor is made, and when it is last used."""

    def __init__(self):
        super().__init__()
        self.time, self.numbers = 0, {}
        self.lives = []  # When each was made and last used, its bytes, and its storage.

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "indextts":  # The plain form of a kernel makes tensors of its own.
            with self:
                return getattr(operators, operator.overloadpacket.__name__)(*args).contiguous()
        self.time += 1
        kwargs, inputs = kwargs or {}, []
        key = (operator, _describe(args, inputs), _describe(tuple(kwargs.items()), inputs))
        if key in LAYOUTS:
            shape, strides, dtype = LAYOUTS[key]
            result = torch.empty_strided(shape, strides, dtype=dtype, device="meta")
        elif operator.overloadpacket is aten.scaled_dot_product_attention:
            result = self._fused_attention(*args[:4])
        else:
            result = operator(*args, **kwargs)

        read = {id(x.untyped_storage()) for x in inputs}
        for storage in read & self.numbers.keys():
            self.lives[self.numbers[storage]][1] = self.time
        if operator.overloadpacket in NEED_DENSE_INPUT and not args[0].is_contiguous():
            self._note(args[0].nbytes)
        for tensor in result if isinstance(result, tuple | list) else [result]:
            if isinstance(tensor, torch.Tensor) and id(storage := tensor.untyped_storage()) not in read:
                self.numbers[id(storage)] = len(self.lives)
                self._note(storage.nbytes(), storage)
                if tensor is result and operator.overloadpacket is not aten.scaled_dot_product_attention:
                    LAYOUTS[key] = tensor.shape, tensor.stride(), tensor.dtype
        return result

    def _fused_attention(self, query, key, value, mask=None):
        """A GPU's kernel holds no scores, only the mask in the queries' type."""
        if mask is not None:
            self._note(mask.numel() * query.element_size())
        batch, heads, rows, _ = query.shape
        return query.new_empty(batch, rows, heads, value.shape[-1]).transpose(1, 2)

    def _note(self, size, storage=None):
        self.lives.append([self.time, self.time, max(size, 1), storage])


def _describe(value, tensors):
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return value.shape, value.stride(), value.dtype
    if isinstance(value, tuple | list):
        return tuple([_describe(item, tensors) for item in value])
    return type(value), value
