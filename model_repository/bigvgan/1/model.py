from indextts_runtime.models.bigvgan import BigVganModel
from indextts_runtime.triton.adapter import many_at_once

TritonPythonModel = many_at_once(BigVganModel)
