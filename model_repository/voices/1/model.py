from indextts_runtime.models.voices import VoicesModel
from indextts_runtime.triton.adapter import many_at_once

TritonPythonModel = many_at_once(VoicesModel)
