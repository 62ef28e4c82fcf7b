"""The inputs of `tts` that `speak` offers as options. Their defaults and ranges are the server's."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Control:
    name: str
    datatype: str
    help: str


CONTROLS = [
    Control("lang", "BYTES", "zh or en; for 2.5 also ja, es, ar or zhen (default: auto)"),
    Control("emo_alpha", "FP32", "strength of the emotion asked for, 0 to 1 (default: 1)"),
    Control("duration_factor", "FP32", "0.5 to 2; more is slower (default: 1)"),
    Control("target_seconds", "FP32", "the exact length, in place of --duration-factor"),
    Control("num_beams", "INT32", "1 to 4 (default: 1)"),
    Control("temperature", "FP32", "0 is greedy (default: 0.8)"),
    Control("top_p", "FP32", "(default: 0.8)"),
    Control("top_k", "INT32", "0 keeps every code (default: 30)"),
    Control("repetition_penalty", "FP32", "(default: 10)"),
    Control("max_mel_tokens", "INT32", "most codes in a segment (default: 1500)"),
    Control("max_text_tokens_per_segment", "INT32", "(default: 120)"),
    Control("interval_silence", "INT32", "milliseconds between segments (default: 200)"),
    Control("diffusion_steps", "INT32", "fewer are faster (default: 25, or 9 with the fast preset)"),
    Control("cfg_rate", "FP32", "guidance of the flow model (default: 0.7)"),
    Control("fade_ms", "INT32", "fade at each segment's end (default: 5)"),
    Control("timeout_seconds", "FP32", "give up after this long (default: no limit)"),
    Control("seed", "INT64", "repeats a result (default: drawn, and printed)"),
]
DATATYPES = {
    **dict.fromkeys(["text", "ref_audio", "voice", "emo_audio", "emo_voice", "emo_text"], "BYTES"),
    "emo_vector": "FP32",
    **dict.fromkeys(["text_normalization", "use_emo_text", "use_random"], "BOOL"),
    **{control.name: control.datatype for control in CONTROLS},
}
