"""The inputs of `tts` that `speak` offers as options. Their defaults and ranges are the server's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Control:
    name: str
    datatype: str
    help: str


CONTROLS = [
    Control("lang", "BYTES", "zh or en; for 2.5 also ja, es, ar or zhen (default: auto)"),
    Control("emo_alpha", "FP32", "strength of --emo-audio or --emo-vector, 0 to 1 (default: 1)"),
    Control("duration_factor", "FP32", "0.5 to 2; more is slower (default: 1)"),
    Control("temperature", "FP32", "0 is greedy (default: 0.8)"),
    Control("top_p", "FP32", "(default: 0.8)"),
    Control("top_k", "INT32", "0 keeps every code (default: 30)"),
    Control("repetition_penalty", "FP32", "(default: 10)"),
    Control("max_mel_tokens", "INT32", "most codes in a segment (default: 1500)"),
    Control("max_text_tokens_per_segment", "INT32", "(default: 120)"),
    Control("interval_silence", "INT32", "milliseconds between segments (default: 200)"),
    Control("diffusion_steps", "INT32", "fewer are faster (default: 25)"),
    Control("cfg_rate", "FP32", "guidance of the flow model (default: 0.7)"),
    Control("fade_ms", "INT32", "fade at each segment's end (default: 5)"),
    Control("seed", "INT64", "repeats a result (default: drawn, and printed)"),
]
DATATYPES = {
    "text": "BYTES",
    "ref_audio": "BYTES",
    "emo_audio": "BYTES",
    "emo_vector": "FP32",
    "text_normalization": "BOOL",
    **{control.name: control.datatype for control in CONTROLS},
}
