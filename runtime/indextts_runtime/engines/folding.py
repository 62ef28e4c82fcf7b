"""Folds the nodes around an operator into its kernel, as the compiler can fuse nothing into our kernels.

Each function edits a graph in place. The nodes that it folds are left without users, or erased.
"""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten
CONVOLUTIONS = (aten.conv1d.default, aten.conv_transpose1d.default)


def fold_projections(graph: fx.Graph) -> None:
    """Makes one call of each linear layer, with any norm before it, and any GELU or residual after it."""
    for node in list(graph.nodes):
        if node.target is aten.linear.default:
            x, weight, bias = _arguments(node)
            scales = None
        elif node.target is torch.ops.indextts.int8_linear.default:
            x, weight, scales, bias = _arguments(node)
        else:
            continue
        x = _before_casts(x)
        norm_weight, norm_bias, eps = None, None, 0.0
        if x.target is aten.layer_norm.default and len(x.users) == 1:
            x, _, norm_weight, norm_bias, eps, _ = _arguments(x)

        last, gelu, residual = _after_casts(node), False, None
        if (reader := _sole_reader(last, aten.gelu.default)) and reader.kwargs.get("approximate") == "tanh":
            last, gelu = _after_casts(reader), True
        elif reader := _sole_reader(last, aten.add.Tensor):
            (residual,) = [other for other in reader.args if other is not last]
            last = reader
        folded = (
            x,
            weight,
            scales,
            bias,
            norm_weight,
            norm_bias,
            eps,
            gelu,
            residual,
            last.meta["val"].dtype,
        )
        with graph.inserting_before(last):
            last.replace_all_uses_with(
                graph.call_function(torch.ops.indextts.projection_kernel.default, folded)
            )
        graph.erase_node(last)


def fold_snakes(graph: fx.Graph) -> None:
    """Has each activation cast for itself, and add the bias and the residual of the convolution before it."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.indextts.anti_aliased_snake.default):
        total, *constants, lengths = _arguments(node)
        length_unit = 1
        while lengths.target is aten.mul.Tensor:  # Inductor would multiply again for every activation.
            lengths, length_unit = lengths.args[0], length_unit * lengths.args[1]
        x, bias, residual = _before_casts(total), None, None
        convolved, added = total, None
        if total.target is aten.add.Tensor:
            added, convolved = _arguments(total)[:2]
        convolution = _before_casts(convolved)
        is_folded = convolution.target in CONVOLUTIONS and (added is None or len(convolved.users) == 1)
        if is_folded:
            x, bias, residual = convolution, _arguments(convolution)[2], added
            convolution.update_arg(2, None)

        last = _after_casts(node)
        keeps_sum = is_folded and len(total.users) > 1
        folded = (x, *constants, lengths, length_unit, last.meta["val"].dtype, bias, residual, keeps_sum)
        with graph.inserting_before(node):
            call = graph.call_function(torch.ops.indextts.anti_aliased_snake_kernel.default, folded)
            last.replace_all_uses_with(graph.call_function(operator.getitem, (call, 0)))
            if keeps_sum:  # The activation is the first to read it, so the others can wait for the kernel.
                kept = graph.call_function(operator.getitem, (call, 1))
                total.replace_all_uses_with(kept, lambda user, call=call: user is not call)


def named_arguments(target: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a call's arguments in the operator's order, with the defaults that it leaves out."""
    defaults = {each.name: each.default_value for each in target._schema.arguments}
    return {**defaults, **dict(zip(defaults, arguments, strict=False)), **options}


def _arguments(node: fx.Node) -> list[Any]:
    return list(named_arguments(node.target, node.args, node.kwargs).values())


def _sole_reader(node: fx.Node, target: object) -> fx.Node | None:
    readers = list(node.users)
    return readers[0] if len(readers) == 1 and readers[0].target is target else None


def _before_casts(node: fx.Node) -> fx.Node:
    while node.target is aten.to.dtype:
        node = node.all_input_nodes[0]
    return node


def _after_casts(node: fx.Node) -> fx.Node:
    while reader := _sole_reader(node, aten.to.dtype):
        node = reader
    return node
