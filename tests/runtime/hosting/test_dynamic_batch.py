"""One request of a dynamic batch can fail without the others."""

from types import SimpleNamespace

import numpy as np

from indextts_runtime.hosting.dynamic_batch import DynamicBatchRunner


def test_a_row_that_breaks_the_engine_fails_its_request_alone():
    model = SimpleNamespace(read=lambda row, _: int(row["x"]), run=lambda rows: [{"y": 6 // x} for x in rows])
    server = DynamicBatchRunner(SimpleNamespace(record=lambda *metric: None), model)
    first, broken, last = server.answer([({"x": np.array(xs)}, set()) for xs in ([1, 2], [3, 0], [6])])
    assert (first["y"].tolist(), type(broken), last["y"].tolist()) == ([6, 3], ZeroDivisionError, [1])
