"""Reads the little that the transport needs from a config.pbtxt, without Triton's protobuf definitions."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from indextts_runtime.tensors import Tensors, strings

DTYPES = {"FP32": np.float32, "INT32": np.int32, "INT64": np.int64, "BOOL": np.bool_}


@dataclass(frozen=True)
class EnsembleStep:
    """One model's call in an ensemble. Each map goes from the model's name for a tensor to the ensemble's."""

    model: str
    input_map: dict[str, str]
    output_map: dict[str, str]


class ModelConfig:
    """A model's tensors, its largest batch size and, for an ensemble, its steps."""

    def __init__(self, folder: Path) -> None:
        text = re.sub("#.*", "", (folder / "config.pbtxt").read_text(encoding="utf-8"))
        tensor = r'name: "(\w+)", data_type: TYPE_(\w+)'
        inputs, outputs = text.split("\noutput [")
        self._input_types = dict(re.findall(tensor, inputs))
        self.outputs = [name for name, _ in re.findall(tensor, outputs)]
        self.max_batch_size = int(re.findall(r"max_batch_size: (\d+)", text)[0])
        self.steps = [
            EnsembleStep(step.split('"')[1], _map("input_map", step), _map("output_map", step))
            for step in text.split("model_name:")[1:]
        ]

    def tensors(self, values: dict[str, Any]) -> Tensors:
        """Turns plain values into the model's input tensors."""
        tensors = {}
        for name, value in values.items():
            datatype = self._input_types[name]
            if datatype == "STRING":
                tensors[name] = strings(value)
            else:
                tensors[name] = np.array(value, DTYPES[datatype], ndmin=1)
        return tensors


def _map(field: str, step: str) -> dict[str, str]:
    return dict(re.findall(field + r' { key: "(\w+)", value: "(\w+)" }', step))
