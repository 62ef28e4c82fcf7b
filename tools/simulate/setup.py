"""Says which card is simulated. It reaches the models' processes in a variable."""

import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..gpu_budget import cards, costs

VARIABLE = "INDEXTTS_SIMULATION"
CARDS = {"h100": cards.H100, "small": cards.SMALL_CARD}
# A stage of `gpu-check`'s timing part is so many runs of this graph, whose estimate it then scales.
REPORTED_STAGES = {
    "decoder step, 1 at once": ("gpt", 1, costs.decode_step(1, 64, 64)),
    "s2mel": ("flow_step", 25, costs.STANDARD_COSTS["flow_step"]),
    "vocoder": ("bigvgan", 1, costs.STANDARD_COSTS["bigvgan"]),
}
REPORTED_BUILD = re.compile(r"\b(?:full|official)-2\.5-\S+ timing$", re.MULTILINE)


@dataclass(frozen=True)
class Setup:
    """`scales` multiplies a graph's estimated time, so that it agrees with a measured one."""

    card: str
    has_mps: bool
    timeline: str = ""
    scales: dict[str, float] = field(default_factory=dict)

    @property
    def title(self) -> str:
        card = "card of the report" if self.scales else CARDS[self.card].name
        return f"simulated {card}, {'with' if self.has_mps else 'without'} MPS"

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(asdict(self))}

    @classmethod
    def from_environment(cls) -> "Setup":
        return cls(**json.loads(os.environ[VARIABLE]))


def scales_of(report: Path, card: cards.Card) -> dict[str, float]:
    """Reads the first timing of a full-size IndexTTS-2.5 in a report of `make gpu-check`."""
    _, *timings = REPORTED_BUILD.split(report.read_text())
    scales = {}
    for stage, (graph, runs, cost) in REPORTED_STAGES.items():
        if not (timings and (found := re.search(rf" {stage} +([\d.]+) ms$", timings[0], re.MULTILINE))):
            raise ValueError(f"{report} has no time for '{stage}' of a full-size IndexTTS-2.5")
        scales[graph] = float(found[1]) / 1000 / runs / card.seconds(cost)
    return scales | {"flow_prompt": scales["flow_step"]}
