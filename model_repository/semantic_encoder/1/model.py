from indextts_runtime.models.encoders import SemanticEncoderModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(SemanticEncoderModel)
