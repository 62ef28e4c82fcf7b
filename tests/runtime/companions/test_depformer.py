"""The depformer runs only the steps that a frame needs."""

from indextts_runtime.engines.onnx_cpu import OnnxCpuEngine
from testkit.conformance.companions import Direct, assert_matches, row_of
from testkit.conformance.kit import recordings

FRAMES = recordings("depformer_tiny")


def test_a_frame_stops_after_its_last_stream_that_is_not_provided(exported, monkeypatch):
    model, rows, run = Direct(exported("depformer_tiny")), [], OnnxCpuEngine.run

    def counted(engine, inputs, *options):
        rows.extend([len(inputs["hidden"])] if "hidden" in inputs else [])
        return run(engine, inputs, *options)

    def rows_in_each_step(names, wanted):
        rows.clear()
        for outputs, name in zip(model.run([row_of(FRAMES[n]) for n in names], wanted), names, strict=True):
            assert_matches(outputs, FRAMES[name])
        return rows

    monkeypatch.setattr(OnnxCpuEngine, "run", counted)
    assert rows_in_each_step(["all"], []) == []
    assert rows_in_each_step(["user"], []) == [1] * 8
    assert rows_in_each_step(["all", "user", "none"], []) == [2] * 8 + [1] * 8
    assert rows_in_each_step(["all"], ["logits"]) == [1] * 16
    assert rows_in_each_step(["user"] * 33, []) == [32] * 8 + [1] * 8
