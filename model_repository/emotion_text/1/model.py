from indextts_runtime.models.emotion_text import EmotionTextModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(EmotionTextModel)
