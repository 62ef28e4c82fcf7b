from indextts_runtime.models.text_frontend import TextFrontendModel
from indextts_runtime.triton.adapter import many_at_once

TritonPythonModel = many_at_once(TextFrontendModel)
