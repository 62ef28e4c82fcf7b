from indextts_runtime.models.audio_features import AudioFeaturesModel
from indextts_runtime.triton.adapter import one_at_a_time

TritonPythonModel = one_at_a_time(AudioFeaturesModel)
