"""Every recorded array of every case matches on the default engine, stage by stage and through `tts`."""

import gc

import pytest

from indextts_runtime.text.frontend import TextFrontend
from testkit.conformance.kit import FULL, TINY, limit
from testkit.conformance.stages import Stages
from tests.support.tiers import cases_of

CASES = [case for name in TINY for case in cases_of(name)]
CASES += [case for name in FULL for case in cases_of(name, pytest.mark.full)]
pytestmark = pytest.mark.parametrize("case", CASES)


@pytest.fixture(scope="class")
def stages(repository):
    loaded = {}

    def unload():
        loaded.clear()
        gc.collect()  # Stages and their taps refer to each other, and at full size they hold 6 GB.

    def load(name):
        if name not in loaded:
            unload()
            loaded[name] = Stages(repository(name))
        return loaded[name]

    yield load
    unload()


class TestStages:
    @pytest.mark.parametrize("mode", ["alone", "chained"])
    def test_arrays_match_the_recording(self, stages, case, mode):
        errors, faults = stages(case.checkpoint).faults(case, alone=mode == "alone")

        worst = max(errors, key=errors.get)
        print(f"largest error: {worst} at {errors[worst]:.1e} of {limit(worst, alone=mode == 'alone'):.0e}")
        assert faults == {}

    def test_tokens_match_the_recording(self, repository, case):
        inputs = case.inputs
        script = TextFrontend(repository(case.checkpoint)).prepare(
            inputs["text"], inputs.get("lang", "auto"), inputs["max_text_tokens_per_segment"], normalize=False
        )
        expected = [case.talker_ids(k) for k in range(len(case.observed["segments"]))]
        assert [segment.ids for segment in script.segments] == expected
        assert script.language_row == case.observed.get("lang_id", 0)


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_tts_matches_the_recording(server, case, protocol):
    case.assert_matches(server(case.checkpoint).speak(protocol=protocol, **case.inputs))
