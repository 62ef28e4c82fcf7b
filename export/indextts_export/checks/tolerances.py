"""Sets how far an engine may be from the plain network, as relative L2 errors.

No checkpoint widens these, except for a network that float32 itself cannot compute more closely. See
`reference.py` for that case.
"""

from dataclasses import dataclass

from ..graphs.target import Target


@dataclass(frozen=True)
class Tolerances:
    """Holds the errors that one number format is allowed."""

    rounding: float  # Simulated rounding may cost one graph this much. Past it, layers are kept in float32.
    graph: float  # One graph may differ by this much on an engine, which rounds in its own order.
    end_to_end: float  # All graphs together may differ by this much, with the codes forced.


TOLERANCES = {
    "float32": Tolerances(rounding=0, graph=1e-3, end_to_end=1e-3),
    "float16": Tolerances(rounding=0.005, graph=0.016, end_to_end=0.03),
    "bfloat16": Tolerances(rounding=0.033, graph=0.1, end_to_end=0.15),
    "int8": Tolerances(rounding=0.05, graph=0.1, end_to_end=0.15),
}
# A CPU's float32 is held closer than a GPU's, whose convolutions round more.
CPU_FLOAT32_TOLERANCE = 2e-4


def tolerances_of(target: Target) -> Tolerances:
    return TOLERANCES[target.number_format]
