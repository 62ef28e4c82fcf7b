from indextts_runtime.models.bigvgan import BigVganModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(BigVganModel)
