from indextts_runtime.models.gpt_decoder import GptDecoderModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(GptDecoderModel, inner_only=True)
