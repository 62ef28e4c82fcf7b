"""How far an engine may be from the plain network, as relative L2 errors. No checkpoint widens these.

The one exception is a network that float32 itself cannot compute more closely; see `reference.py`.
"""

from dataclasses import dataclass

from ..graphs.target import Target


@dataclass(frozen=True)
class Limits:
    rounding: float  # What rounding may cost one graph. Past it, layers are kept in float32.
    graph: float  # One graph on an engine, which rounds in its own order.
    end_to_end: float  # All graphs in a row, with the codes forced.


LIMITS = {
    "float32": Limits(rounding=0, graph=1e-3, end_to_end=1e-3),
    "float16": Limits(rounding=0.005, graph=0.016, end_to_end=0.03),
    "bfloat16": Limits(rounding=0.033, graph=0.1, end_to_end=0.15),
    "int8": Limits(rounding=0.05, graph=0.1, end_to_end=0.15),
}
# A CPU's float32 is held closer than a GPU's, whose convolutions round more.
CPU_FLOAT32_LIMIT = 2e-4


def limits_of(target: Target) -> Limits:
    return LIMITS[target.number_format]
