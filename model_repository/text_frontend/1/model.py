from indextts_runtime.models.text_frontend import TextFrontendModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(TextFrontendModel)
