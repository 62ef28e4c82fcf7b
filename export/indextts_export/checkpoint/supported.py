"""Refuses a checkpoint whose settings ask for something that the networks do not compute.

Such a checkpoint may have all the right tensors, so loading it would not fail.
"""

from indextts_runtime.audio.features import BANDS, MEL_HOP, MEL_WINDOW, SAMPLE_RATE

from ..errors import ExportError
from .config_file import ConfigFile

SUPPORTED_INDEXTTS = {
    "gpt.start_text_token": 0,
    "gpt.stop_text_token": 1,
    "gpt.condition_type": "conformer_perceiver",
    "gpt.condition_module.input_layer": "conv2d2",
    "gpt.emo_condition_module.input_layer": "conv2d2",
    "s2mel.preprocess_params.sr": SAMPLE_RATE,
    "s2mel.preprocess_params.spect_params.n_fft": MEL_WINDOW,
    "s2mel.preprocess_params.spect_params.win_length": MEL_WINDOW,
    "s2mel.preprocess_params.spect_params.hop_length": MEL_HOP,
    "s2mel.preprocess_params.spect_params.n_mels": BANDS,
    "s2mel.preprocess_params.spect_params.fmin": 0,
    "s2mel.length_regulator.is_discrete": False,
    "s2mel.length_regulator.vector_quantize": False,
    "s2mel.length_regulator.f0_condition": False,
    "s2mel.DiT.final_layer_type": "wavenet",
    "s2mel.DiT.style_condition": True,
    "s2mel.DiT.long_skip_connection": True,
    "s2mel.DiT.uvit_skip_connection": True,
    "s2mel.DiT.is_causal": False,
    "s2mel.DiT.time_as_token": False,
    "s2mel.DiT.style_as_token": False,
    "s2mel.DiT.zero_prompt_speech_token": False,
}
SUPPORTED_W2V = {"position_embeddings_type": "relative_key", "hidden_act": "swish"}
SUPPORTED_BIGVGAN = {
    "resblock": "1",
    "activation": "snakebeta",
    "num_mels": BANDS,
    "hop_size": MEL_HOP,
    "sampling_rate": SAMPLE_RATE,
}


def require_supported(config: ConfigFile, w2v_config: ConfigFile, bigvgan_config: ConfigFile) -> None:
    config.require(SUPPORTED_INDEXTTS)
    w2v_config.require(SUPPORTED_W2V)
    bigvgan_config.require(SUPPORTED_BIGVGAN)
    if config.get("s2mel.preprocess_params.spect_params.fmax", None) not in (None, "None"):
        raise ExportError(f"{config.path}: only a mel with 'fmax: None' is supported")
