from indextts_runtime.models.voices import VoicesModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(VoicesModel)
