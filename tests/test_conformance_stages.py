"""Every recorded array of every case, against the exported graphs and the runtime's own code."""

from functools import lru_cache

import pytest

from kit import ALONE, CHAINED, case_parameters
from stages import Run, Stages


@pytest.fixture(scope="module")
def stages(repository):
    load = lru_cache(maxsize=1)(lambda name: Stages(repository(name)))
    yield load
    load.cache_clear()


@pytest.mark.parametrize("mode", ["alone", "chained"])
@pytest.mark.parametrize("case", case_parameters())
def test_stages_match_the_recording(stages, case, mode):
    errors = Run(stages(case.checkpoint), case, alone=mode == "alone").measure()

    assert set(errors) == set(case.recorded)
    limits = {name: ALONE if mode == "alone" else CHAINED.get(name.split(".")[-1], 0) for name in errors}
    worst = max(errors, key=lambda name: errors[name] and errors[name] / limits[name])
    print(f"nearest its limit: {worst} at {errors[worst]:.1e} of {limits[worst]:.0e}")
    assert {name: value for name, value in errors.items() if not value <= limits[name]} == {}
