"""Sends a companion its recorded cases, all at once and then each alone."""

from functools import partial

from indextts_runtime.tensors import Tensors
from testkit.conformance.companions import assert_matches, forced, request_of, row_of
from testkit.conformance.kit import recordings

from .assignment import Assignment
from .stopwatch import median_seconds
from .transport.server import Call, Server
from .verdicts import Verdicts


def check_companion(server: Server, assignment: Assignment, verdicts: Verdicts) -> None:
    (model,) = server.models
    precision = assignment.build.precision
    cases = recordings(assignment.build.checkpoint)
    if precision == "float32":
        requests = [request_of(row_of(case)) for case in cases.values()]
    else:  # Rounding may flip a code, so the recorded codes are forced.
        requests = [request_of(forced(case)) for case in cases.values()]

    def only_row(call: Call) -> Tensors:
        return {name: array[0] for name, array in server.outputs(call, model)[0].items()}

    def infer(request: Tensors) -> Tensors:
        return only_row(server.submit(model, request))

    calls = [server.submit(model, request) for request in requests]
    together = [only_row(call) for call in calls]
    for (name, case), request, batched in zip(cases.items(), requests, together, strict=True):
        try:
            found = max(assert_matches(outputs, case, precision) for outputs in (batched, infer(request)))
        except AssertionError as error:
            verdicts.judge(False, name, str(error) or "the outputs have the wrong shape")
            continue
        finding = f"largest difference {found:.1e}"
        if assignment.runs > 0:
            finding += f", {1000 * median_seconds(partial(infer, request), assignment.runs):.2f} ms"
        verdicts.judge(True, name, finding)
