"""Puts the simulated card under the runtime. Each `model.py` of a simulated repository calls this first."""

from typing import Any, cast

from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.repository import parts
from indextts_runtime.talker.steps import Stepper

from .device import SimulatedDevice, SimulatedSteps
from .setup import Setup


def use_simulated_card(model: str) -> None:
    module, stepper, s2mel = cast(Any, parts), cast(Any, Stepper), cast(Any, S2Mel)
    module.open_device = lambda manifest, settings: SimulatedDevice(Setup.from_environment(), model)
    stepper._decode_loop = lambda self, repository: SimulatedSteps(self._device, repository.manifest)
    s2mel._capture_cuda_graphs = lambda self: None  # This would only lengthen the start.
