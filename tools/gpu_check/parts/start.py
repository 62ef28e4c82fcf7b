"""Runs the check that `serve` makes at its first start on a device. That builds or compiles its graphs."""

from indextts_runtime.repository.parts import open_parts
from indextts_runtime.server.preflight import CHECKED, check_engines

from ..assignment import Assignment
from ..verdicts import Verdicts


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    (assignment.root / CHECKED).unlink(missing_ok=True)  # Otherwise a kept export would pass unchecked.
    for part in open_parts(assignment.root, assignment.settings):
        check_engines(part)
        verdicts.judge(True, "first start", f"{len(part.manifest.graphs)} graphs pass on {part.device.name}")
        # A server only warns of these, but they cost much of its speed and should be reported.
        for fallback in getattr(part.device, "fallbacks", []):
            verdicts.judge(False, "fusion", fallback)
