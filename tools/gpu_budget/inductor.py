"""Counts the kernels that the torch engine launches for a graph, from Inductor's schedule for an H100.

The graph takes the engine's own way: it is traced, given our kernels and compiled with the engine's options.
Its tensors have no values, and the compiler is stopped once it has decided what to fuse.
"""

import math
from typing import Any

import torch
from torch._inductor import config, ir
from torch._inductor.dependencies import MemoryDep
from torch._inductor.virtualized import V

from indextts_export.graphs.target import Target
from indextts_runtime.engines import compiler
from testkit.doubles.inductor import GPU, pretending_to_have_an_h100, program_for_the_gpu

from . import our_kernels
from .cards import Kernels
from .work import PRECISION, SHAPES, Work

# Each of these is one kernel. Any other opaque operator is refused, as it might hide several.
ONE_KERNEL = {"mm", "addmm", "bmm", "convolution"}
OUR_KERNELS = {
    "anti_aliased_snake_kernel",
    "split_attention_kernel",
    "left_padded_attention_kernel",
    "projection_kernel",
}
# Unless channels lie innermost, in multiples of eight, cuDNN first transposes or pads each of three tensors.
CUDNN_CHANNELS = 8
CUDNN_COPIES = 3
# A library's program is taken to compute a tile of so many rows and columns, or for a single row so many
# columns. One of Inductor's takes so many elements, or in a reduction one row.
TILE, COLUMNS_OF_A_ROW, ELEMENTS = 64, 8, 1024


class Scheduled(BaseException):
    """Stops the compiler. It is no `Exception`, so that nothing on the way out takes it for a fault."""


def count(network: Any) -> Work:
    """Counts one of the networks of `testkit.doubles.full_size`."""
    spec = network.spec(Target("torch", PRECISION, "cuda"))
    with torch.device("meta"):
        module, weights, dtypes = program_for_the_gpu(network.graph, network.module, spec)
    work = Work()

    def count_and_stop(nodes: list[Any]) -> list[Any]:
        lengths = {symbol.node.expr: SHAPES[network.graph.name][axis] for axis, symbol in symbols.items()}
        Schedule(nodes, lengths).add_to(work)
        raise Scheduled

    with pretending_to_have_an_h100(), config.patch(_post_fusion_custom_pass=count_and_stop):
        inputs, symbols = compiler.symbolic_inputs(spec, weights, dtypes, GPU)
        try:
            compiler.compile_graph(module, inputs)
        except Scheduled:
            return work
    raise RuntimeError("the compiler made no schedule")


class Schedule:
    """Reads Inductor's fused nodes, with each axis's symbol set to the length that is counted."""

    def __init__(self, nodes: list[Any], lengths: dict[Any, int]) -> None:
        self._nodes, self._lengths = nodes, lengths

    def add_to(self, work: Work) -> None:
        for node in self._nodes:
            if node.is_extern():
                self._add_opaque(node.node, work)
            elif not isinstance(node.node, ir.NopKernel):
                outer, _ = node.group[1]
                programs = self._value(outer) / (1 if node.is_reduction() else ELEMENTS)
                fused = Kernels(
                    1, self._fused_bytes(node), programs=math.ceil(programs), rounds=node.is_reduction()
                )
                work.add("fused", fused)
        work.peak_bytes = self._peak_bytes()

    def _add_opaque(self, call: Any, work: Work) -> None:
        if isinstance(call, ir.MultiOutput):  # It only names a result of the call before it.
            return
        name = call.op_overload.overloadpacket.__name__ if call.op_overload else call.get_kernel_name()
        name = name.rpartition(".")[2]
        if name not in ONE_KERNEL | OUR_KERNELS:
            raise NotImplementedError(f"the kernels of {name} have not been counted")
        tensors = [*call.inputs, *(getattr(call, "outputs", None) or [call])]
        sizes = [self._bytes(tensor) for tensor in tensors]
        work.add(name, self._opaque(name, [list(map(self._value, x.get_size())) for x in tensors], sizes))
        if name == "convolution" and not all(map(self._suits_cudnn, tensors)):
            work.add("copy for cuDNN", Kernels(CUDNN_COPIES, 2 * sum(sizes)))

    def _opaque(self, name: str, shapes: list[list[int]], sizes: list[int]) -> Kernels:
        """Describes a call from the shapes and the bytes of its inputs, which its outputs follow."""
        first, result, moved = shapes[0], shapes[-1], sum(sizes)
        match name:
            case "split_attention_kernel":  # It reads the keys and values as far as the sequence goes.
                _, (pages, page_size, heads, _), _, _, (span,), *_ = shapes
                moved -= round(sum(sizes[1:3]) * (1 - span / (pages * page_size)))
                return our_kernels.attention(1, moved, first[0], heads, span)
            case "projection_kernel":
                has_norm = shapes.count(first[-1:]) > 1
                return our_kernels.projection(
                    1, moved, math.prod(first[:-1]), first[-1], result[-1], has_norm
                )
            case "anti_aliased_snake_kernel":
                return our_kernels.snake(1, moved, math.prod(first))
            case "left_padded_attention_kernel":
                operations = 4 * math.prod(first) * shapes[1][1]
                return Kernels(1, moved, operations, programs=math.prod(first) / TILE**2)
            case "convolution":  # A transposed one applies its weight at each place of its shorter input.
                places = result[0] * min(first[-1], result[-1])
                operations, rows, columns = (
                    2 * places * math.prod(shapes[1]),
                    result[0] * result[-1],
                    result[1],
                )
            case _:
                rows, columns = math.prod(result[:-1]), result[-1]
                operations = 2 * rows * columns * shapes[-2][-2]
        programs = math.ceil(rows / TILE) * math.ceil(columns / (TILE if rows > 2 else COLUMNS_OF_A_ROW))
        return Kernels(1, moved, operations, programs=programs)

    def _suits_cudnn(self, tensor: Any) -> bool:
        return tensor.get_stride()[1] == 1 and self._value(tensor.get_size()[1]) % CUDNN_CHANNELS == 0

    def _fused_bytes(self, node: Any) -> int:
        accessed: dict[tuple[str, bool], int] = {}
        inner = {each.get_name() for each in node.get_nodes()}
        for access in [*node.read_writes.reads, *node.read_writes.writes]:
            is_write = access in node.read_writes.writes
            if not isinstance(access, MemoryDep) or (is_write and self._stays_in(access.name, inner)):
                continue
            # A broadcast tensor is read once, and a lookup reads only the rows that it wants.
            loops = math.prod(self._value(length) for length in access.size)
            size = loops * V.graph.get_dtype(access.name).itemsize
            key = access.name, is_write
            accessed[key] = min(accessed.get(key, 0) + size, self._bytes(V.graph.get_buffer(access.name)))
        return sum(accessed.values())

    def _stays_in(self, name: str, inner: set[str]) -> bool:
        """Says whether only the fused node's own parts use this buffer, which is then never stored."""
        users = V.graph.scheduler.name_to_buf[name].users
        return all(user.node.get_name() in inner for user in users)

    def _peak_bytes(self) -> int:
        """Frees each buffer after the last node that reads it, as the compiled code does."""
        last_reads = {
            read.name: index for index, node in enumerate(self._nodes) for read in node.read_writes.reads
        }
        live: dict[str, int] = {}
        peak = 0
        for index, node in enumerate(self._nodes):
            inner = {each.get_name() for each in node.get_nodes()}
            for output in node.get_outputs():
                buffer = output.node
                is_stored = buffer.should_allocate() or isinstance(buffer.get_output_spec(), ir.FixedLayout)
                if is_stored and not self._stays_in(output.get_name(), inner):
                    live[output.get_name()] = self._bytes(buffer)
            peak = max(peak, sum(live.values()))
            live = {name: size for name, size in live.items() if last_reads.get(name, math.inf) > index}
        return peak

    def _bytes(self, tensor: Any) -> int:
        return math.prod(map(self._value, tensor.get_size())) * tensor.get_dtype().itemsize

    def _value(self, length: Any) -> int:
        return int(V.graph.sizevars.remove_precomputed_replacements(length).subs(self._lengths))
