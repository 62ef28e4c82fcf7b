"""Runs the check that `serve` makes at its first start on a device. That builds or compiles its graphs."""

from indextts_runtime.engines.build_files import failed_forms
from indextts_runtime.preflight.first_start import check_part
from indextts_runtime.preflight.records import CHECKED, Failures
from indextts_runtime.repository.parts import open_parts

from ..assignment import Assignment
from ..verdicts import Verdicts


def check(assignment: Assignment, verdicts: Verdicts) -> None:
    (part,) = open_parts(assignment.root, assignment.settings)
    graphs = [part.root / spec.path for spec in part.manifest.graphs.values()]
    # A kept export would otherwise get its earlier verdicts, and no check.
    failures = [failure for graph in graphs for failure in failed_forms(graph)]
    for record in [part.root / CHECKED, Failures(part.root).path, *failures]:
        record.unlink(missing_ok=True)
    check_part(part)
    verdicts.judge(True, "first start", f"{len(graphs)} graphs pass on {part.device.name}")
    # A server only warns of these, but they cost much of its speed and should be reported.
    for graph in graphs:
        for failure in failed_forms(graph):
            verdicts.judge(False, f"a fused form of {graph.stem}", failure.read_text(encoding="utf-8"))
