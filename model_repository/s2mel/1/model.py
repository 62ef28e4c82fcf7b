from indextts_runtime.models.s2mel import S2MelModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(S2MelModel)
