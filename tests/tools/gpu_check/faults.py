"""Faults that a test plants in a served model, and that the check must find.

A request that runs alone on the main thread meets none of them, so only the serving part can see them.
"""

import threading

from indextts_runtime.acoustic.s2mel import S2Mel
from indextts_runtime.engines.clock import ClockedEngine


def append_to_model(repository, model, code):
    with (repository / model / "1" / "model.py").open("a") as file:
        file.write(f"\n{code}\n")


def plant(repository, model, fault, *arguments):
    """Makes the model's process call `fault`, a function of this module, as it loads."""
    append_to_model(repository, model, f"import {__name__}\n{__name__}.{fault.__name__}(*{arguments})")


def scale_later_rows_of_a_flow_step():
    step = S2Mel.step

    def faulty_step(self, batch):
        step(self, batch)
        for request in batch[1:]:
            if request.state:
                request.state.mel *= 1.01

    S2Mel.step = faulty_step


def shorten_the_kv_cache_in_a_batch():
    run = ClockedEngine.run

    def faulty_run(self, inputs, *arguments, **options):
        if "lengths" in inputs and len(inputs["lengths"]) > 1:
            inputs = inputs | {"lengths": inputs["lengths"] - 1}
        return run(self, inputs, *arguments, **options)

    ClockedEngine.run = faulty_run


def amplify_on_a_worker_thread(gain):
    run = ClockedEngine.run

    def faulty_run(self, *arguments, **options):
        outputs = run(self, *arguments, **options)
        if threading.current_thread() is threading.main_thread():
            return outputs
        return {name: gain * value for name, value in outputs.items()}

    ClockedEngine.run = faulty_run
