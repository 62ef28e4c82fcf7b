"""Times one ONNX Runtime decoder step by position, cache capacity and batch size. The settings take turns."""

import argparse
import statistics
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from indextts_runtime.engines.interface import Engine, updated
from indextts_runtime.engines.kv_cache import KvCache
from indextts_runtime.repository.parts import Repository


@dataclass(frozen=True)
class Setting:
    """The KV cache's size, and the batch that decodes at one position in it."""

    position: int
    capacity: int
    slots: int = 1
    batch: int = 1


def open_for_any_capacity(repository: Repository) -> Engine:
    """Export fixes the capacity, for TensorRT's sake. This opens the same graph with that axis left free."""
    spec = repository.manifest.graphs["gpt"]
    path = repository.root / spec.path
    model = onnx.load(path, load_external_data=False)
    del model.graph.value_info[:]
    for tensor in [*model.graph.input, *model.graph.output]:
        if tensor.name.removeprefix(updated("")) in spec.state:
            tensor.type.tensor_type.shape.dim[2].dim_param = "capacity"
    with tempfile.NamedTemporaryFile(dir=path.parent) as copy:  # It must lie beside its weights.
        Path(copy.name).write_bytes(model.SerializeToString())
        return repository.device.open(Path(copy.name), spec)


def bind(repository: Repository, gpt: Engine, setting: Setting) -> Engine:
    spec = repository.manifest.graphs["gpt"]
    state = {name: [*shape[:2], setting.capacity, shape[3]] for name, shape in spec.state.items()}
    cache = KvCache(repository.device, replace(spec, state=state), setting.slots)
    view = cache.view(0, setting.batch)
    for buffer in view.values():
        buffer[:, :, : setting.position] = 0.1  # Pages that were never written would cost nothing to read.
    return gpt.with_state(view)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=40)
    arguments = parser.parse_args()

    repository = Repository.open(arguments.repository)
    if repository.manifest.engine != "onnxruntime":
        parser.error("this needs an ONNX Runtime repository; `make gpu-check` times the others")
    served = repository.manifest.talker.capacity
    settings = [
        Setting(100, served, slots=8),
        Setting(100, 128),
        Setting(100, 4 * served, slots=32),
        Setting(1000, served, slots=8),
        Setting(100, served, slots=8, batch=8),
    ]
    gpt = open_for_any_capacity(repository)
    engines = {setting: bind(repository, gpt, setting) for setting in settings}
    times: dict[Setting, list[float]] = {setting: [] for setting in settings}
    random = np.random.default_rng(0)
    for _ in range(arguments.rounds):
        for setting, engine in engines.items():
            shape = (setting.batch, 1, repository.manifest.talker.width)
            inputs = {
                "rows": random.standard_normal(shape, np.float32),
                "lengths": np.full(setting.batch, setting.position, np.int32),
                "span": np.arange(setting.position, dtype=np.int32),
            }
            began = time.perf_counter()
            repository.device.to_host(engine.run(inputs)["logits"])
            times[setting].append(1000 * (time.perf_counter() - began))

    print("position  capacity  slots  batch  median ms  to the first row")
    medians = [statistics.median(times[setting]) for setting in settings]
    for setting, median in zip(settings, medians, strict=True):
        columns = f"{setting.position:8}{setting.capacity:10}{setting.slots:7}{setting.batch:7}"
        print(f"{columns}{median:11.2f}{median / medians[0]:18.2f}")


if __name__ == "__main__":
    main()
