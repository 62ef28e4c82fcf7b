"""Reads what TensorRT-RTX has built. Its log lists the kernels, and the plan holds their source."""

import re
from dataclasses import dataclass

import tensorrt_rtx_bindings as trt

from indextts_runtime.engines.tensorrt_plan import PlanBuilder

TARGET = f"Any RTX card, TensorRT-RTX {trt.__version__}"
KERNEL_LINE = r"^Name: (\S+), LayerType: (\w+), Inputs: (.*?), Constants: (.*?), Outputs: (.*?), TacticName"
TENSOR = r"Name: (\S+).*?Dimensions: \[(.*?)\].*?Datatype: (\w+)"
# The products of bfloat16 have no other accumulator than float32.
TILE_ACCUMULATORS = {"fp16": "half", "fp32": "float", "bf16": "float"}


class Log(trt.ILogger):
    """Keeps every message of a build."""

    def __init__(self):
        super().__init__()
        self.lines = []

    def log(self, severity, message):
        self.lines.append(message)


@dataclass(frozen=True)
class Kernel:
    """Describes one kernel of a plan, as the log lists it."""

    name: str
    kind: str
    profile: int
    inputs: dict[str, str]  # Each one's type.
    outputs: list[str]
    tensors: list[
        tuple[str, str, str]
    ]  # The name, the dimensions and the type of all that it reads or writes.


@dataclass(frozen=True)
class BuiltPlan:
    """Holds a built plan, with the kernels and the scratch memory that the log gives for it."""

    plan: bytes
    kernels: list[Kernel]
    scratch: list[int]  # Bytes, for each profile at its largest shapes.

    def named(self, part, profile=None):
        return [each for each in self.kernels if part in each.name and profile in (None, each.profile)]

    def attention_accumulators(self):
        """The types in which attention sums its products and holds its scores, fused or not."""
        tiled = re.findall(rb"fmha::\w+_hmma_(\w+)_traits", self.plan)
        assert bool(tiled) == bool(self.named("_gemm_mha"))
        # For one row there are two products: the scores, and the weighted values.
        scores = re.findall(rb"FMAReduce<[^\n]*, __myln_(\w+), \d+>::fma", self.plan)
        values = re.findall(rb"FMA<[^\n]*, __myln_(\w+), \d+>::fma", self.plan)
        assert (scores and values) or not self.named("_gemv_mha")
        # A softmax also adds w2v-BERT's position bias, which is an ordinary projection of one input.
        projections = {name for kernel in self.kernels if len(kernel.inputs) == 1 for name in kernel.outputs}
        softmax_inputs = [item for kernel in self.named("SubExpSum") for item in kernel.inputs.items()]
        unfused = {kind.lower() for name, kind in softmax_inputs if name not in projections}
        return (
            {TILE_ACCUMULATORS[name.decode()] for name in tiled}
            | {name.decode() for name in scores + values}
            | (unfused - {"bool", "int32", "int64"})
        )


def build(graph, spec):
    log = Log()
    plan = PlanBuilder(trt, log, TARGET).plan(graph, spec)
    text = "\n".join(log.lines)
    kernels, profile = [], 0
    for name, kind, inputs, constants, outputs in re.findall(KERNEL_LINE, text, re.M):
        if tag := re.search(r"\[profile (\d+)\]", inputs):  # Only the graph's own inputs are tagged.
            profile = int(tag[1])
        types = dict(re.findall(r"Name: (\w+).*?Datatype: (\w+)", inputs))
        tensors = re.findall(TENSOR, inputs + constants + outputs)
        kernels.append(Kernel(name, kind, profile, types, re.findall(r"Name: (\w+)", outputs), tensors))
    return BuiltPlan(plan, kernels, [int(size) for size in re.findall(r"Max Scratch Memory: (\d+)", text)])
