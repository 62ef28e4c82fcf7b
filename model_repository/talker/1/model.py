from indextts_runtime.models.talker import TalkerModel
from indextts_runtime.triton.adapter import many_at_once

TritonPythonModel = many_at_once(TalkerModel)
