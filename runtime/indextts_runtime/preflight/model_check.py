"""Checks one model's graphs in a process of its own, which has the memory cap that the model will have.

    python -m indextts_runtime.preflight.model_check REPOSITORY PART MODEL STATUS_FILE

Opening a graph builds its plan or compiles it. Without a MODEL, all the graphs of the part are checked.
"""

import json
import sys
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..acoustic.s2mel import S2Mel
from ..acoustic.vocoder import Vocoder
from ..companions.depformer import Depformer
from ..engines.interface import Device, Engine
from ..engines.self_check import GraphChecker, load_reference_cases
from ..errors import EngineError, SetupError, first_line
from ..manifest.specs import GraphSpec
from ..repository.parts import Part, open_parts
from ..settings import Settings
from ..talker.decoder import Decoder
from .served_shapes import shape_errors

# These stages allocate their caches and capture their CUDA graphs when they are made.
STAGES: dict[str, Callable[[Any], object]] = {
    "gpt_decoder": Decoder,
    "s2mel": S2Mel,
    "bigvgan": Vocoder,
    "personaplex_depformer": Depformer,
}


@dataclass
class CheckStatus:
    """Tells the parent how the check stands. It is saved before each risk, as a crash saves nothing."""

    # If the process ends now, these fused forms are to blame. Each is given by the file that would say so.
    suspects: list[str] = field(default_factory=list)
    error: str = ""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls, path: Path) -> "CheckStatus":
        return cls(**json.loads(path.read_bytes())) if path.exists() else cls()


class FirstStartChecker(GraphChecker):
    """Checks a graph at every served shape too, and notes which fused forms are at work."""

    def __init__(self, part: Part, status_file: Path) -> None:
        self._part, self._status_file = part, status_file
        self._in_use: list[str] = []
        self._on_trial = ""
        self.has_captured = False

    def fault(self, device: Device, engine: Engine, path: Path, spec: GraphSpec) -> str:
        if fault := super().fault(device, engine, path, spec):
            return fault
        # A CPU has neither profiles nor captured shapes, and would take minutes for the longest ones.
        # A graph that two models load gets its longest inputs in the first.
        if not device.is_gpu or self._part.model != spec.models[0]:
            return ""
        cases = load_reference_cases(path, spec)
        for shape, error in shape_errors(self._part, path.stem, engine, cases, self.has_captured):
            if not error <= spec.tolerance:
                return f"with {shape}, its error is {error:.1e}, and may be {spec.tolerance:.1e}"
        return ""

    def begin_trial(self, failure: Path) -> None:
        self._on_trial = str(failure)
        CheckStatus([self._on_trial]).save(self._status_file)

    def end_trial(self, passed: bool) -> None:
        self._in_use += [self._on_trial] * passed
        CheckStatus(self._in_use).save(self._status_file)


def check_model(part: Part, status_file: Path) -> None:
    """Raises an error unless the graphs of `part.model` are right, beside all else that the model holds."""
    device, checker = part.device, FirstStartChecker(part, status_file)
    if hasattr(device, "checker"):
        device.checker = checker

    def check(graph: str) -> None:
        spec = part.spec(graph)
        if fault := checker.fault(device, part.load(graph), part.root / spec.path, spec):
            raise EngineError(f"graph '{graph}' gives wrong results on {device.name}: {fault}")

    graphs = part.manifest.graphs
    if not part.model:
        for graph in graphs:
            check(graph)
        return
    own = [graph for graph, spec in graphs.items() if part.model in spec.models]
    # The stage gets the very engines that are checked, and so none is loaded twice.
    part.engines.update({graph: part.load(graph) for graph in own})
    # A check makes a KV cache of its own, for which there is no room beside the stage's.
    for graph in [graph for graph in own if graphs[graph].state]:
        check(graph)
    _stage = STAGES[part.model](part) if part.model in STAGES else None
    checker.has_captured = True
    for graph in [graph for graph in own if not graphs[graph].state]:
        check(graph)


def main(root: str, name: str, model: str, status_file: str) -> None:
    try:
        parts = open_parts(Path(root), Settings.from_environment(), model)
        check_model(next(part for part in parts if part.manifest.model == name), Path(status_file))
    except Exception as error:
        if not isinstance(error, SetupError):
            traceback.print_exc()
        reason = str(error) if isinstance(error, SetupError) else first_line(error)
        CheckStatus(CheckStatus.load(Path(status_file)).suspects, reason).save(Path(status_file))
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
