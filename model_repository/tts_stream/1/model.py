from indextts_runtime.models.tts import TtsStreamModel
from indextts_runtime.triton.adapter import many_at_once

TritonPythonModel = many_at_once(TtsStreamModel)
