from indextts_runtime.models.s2mel import S2MelModel
from indextts_runtime.triton.adapter import many_at_once

TritonPythonModel = many_at_once(S2MelModel)
