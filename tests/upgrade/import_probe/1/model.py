"""A Triton model that answers with the file from which it imports a package."""

import importlib
import os

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        package = pb_utils.get_input_tensor_by_name(request, "package").as_numpy()[0].decode()
        file = os.fsencode(importlib.import_module(package).__file__)
        return pb_utils.InferenceResponse([pb_utils.Tensor("file", np.array([file], object))])
