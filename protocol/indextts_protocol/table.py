"""The one table of the inputs of `tts` and `tts_stream`, with each one's type, range, default and meaning.

The server's checks, the client and the command line read this table directly. After a change, run
`python -m tools.generate_inputs`, as "Adding an input" in docs/api/triton.md describes.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

EMOTIONS = ("happy", "angry", "sad", "afraid", "disgusted", "melancholic", "surprised", "calm")
# Each input that names a registered voice has a twin that takes a clip in its place.
CLIP_OF = {"voice": "ref_audio", "emo_voice": "emo_audio"}
DESCRIPTION_STRENGTH = 0.6  # IndexTTS's makers advise this for a description. At 1, the voice is lost.
MAX_EMOTION_SUM = 0.8  # The official tools hold the weights to this. With more, little is left of the voice.
LEVELLED_DB = -23  # `level_voices` brings speech to this, which leaves room for its peaks.


@dataclass(frozen=True)
class Input:
    """The description of one input. For a string, `high` is the greatest number of characters."""

    kind: Literal["STRING", "CLIP", "BOOL", "INT32", "INT64", "FP32"]
    meaning: str
    default: Any = None
    low: float = 0
    high: float = 0
    # If the checkpoint sets the upper bound, this is the bound's name in limits.py. `high` is then the bound
    # of the official checkpoints, for the docs.
    limit: str = ""
    default_in_words: str = ""  # This is shown in place of `default` where the value alone would mislead.
    length: int = 1
    required: bool = False
    only_for_streams: bool = False
    is_text: bool = False  # Such an input belongs to one text, and so is no option of a command.

    @property
    def datatype(self) -> str:
        """The name of the type in Triton's inference protocol."""
        return "BYTES" if self.kind in ("STRING", "CLIP") else self.kind

    def describe_range(self) -> str:
        if not self.high:
            return ""
        if self.kind == "STRING":
            return f"at most {self.high:,} characters"
        bounds = f"{self.low:,.12g} to {self.high:,.12g}"
        if self.length > 1:
            return f"each {bounds}"
        return f"{bounds}, or the server's limit" if self.limit else bounds

    def describe_default(self) -> str:
        if self.default_in_words or self.default is None:
            return self.default_in_words
        if isinstance(self.default, float):
            return f"{self.default:g}"
        return str(self.default).lower()


@dataclass(frozen=True)
class Inputs:
    """Each field declares one input. `Request` inherits the fields, and holds their checked values."""

    text: Annotated[str, Input("STRING", "The text to speak, in UTF-8", high=20_000, required=True)]
    ref_audio: Annotated[
        bytes | None, Input("CLIP", "A clip of the voice", default_in_words="the server's default voice")
    ]
    voice: Annotated[str | None, Input("STRING", "A registered voice, in place of `ref_audio`")]
    lang: Annotated[
        str,
        Input(
            "STRING",
            "The language: `zh` or `en`, and for 2.5 also `ja`, `es`, `ar` or `zhen`; or a fine-tune's",
            default="auto",
        ),
    ]
    text_normalization: Annotated[
        bool, Input("BOOL", "Speak numbers, symbols and markup as a listener expects", default=True)
    ]
    glossary: Annotated[
        str | None, Input("STRING", "More terms and how to say them, in YAML or JSON", high=50_000)
    ]
    text_before: Annotated[
        str | None,
        Input(
            "STRING",
            "What precedes the text. It guides the reading, and is not spoken",
            high=5000,
            is_text=True,
        ),
    ]
    text_after: Annotated[
        str | None, Input("STRING", "What follows the text, likewise", high=1000, is_text=True)
    ]

    # Emotion
    emo_text: Annotated[str | None, Input("STRING", "A description of the emotion", high=1000)]
    use_emo_text: Annotated[
        bool, Input("BOOL", "Without `emo_text`, take the text as the description", default=False)
    ]
    emo_vector: Annotated[
        list[float] | None,
        Input("FP32", f"The weights of {', '.join(EMOTIONS)}", high=1.2, length=len(EMOTIONS)),
    ]
    emo_audio: Annotated[
        bytes | None, Input("CLIP", "A clip to take the emotion from", default_in_words="the voice itself")
    ]
    emo_voice: Annotated[str | None, Input("STRING", "A registered voice, in place of `emo_audio`")]
    emo_alpha: Annotated[
        float, Input("FP32", "The strength of the emotion that is asked for", default=1.0, high=1)
    ]
    use_random: Annotated[
        bool,
        Input(
            "BOOL",
            "Take each weighted emotion from a random speaker, not the most similar one",
            default=False,
        ),
    ]

    # Timing
    duration_factor: Annotated[
        float,
        Input(
            "FP32",
            "Stretches the speech, so more is slower",
            default=1.0,
            low=0.5,
            high=2.0,
            limit="max_duration_factor",
        ),
    ]
    target_seconds: Annotated[
        float | None,
        Input(
            "FP32", "The exact length of the audio, in place of `duration_factor`", low=0.001, high=4 * 3600
        ),
    ]
    max_text_tokens_per_segment: Annotated[
        int,
        Input(
            "INT32",
            "The text is split into segments of at most this many tokens",
            default=120,
            low=1,
            high=600,
            limit="max_text_tokens_per_segment",
            default_in_words="120, or fewer if they would take over 20 s to say",
        ),
    ]
    interval_silence: Annotated[
        int, Input("INT32", "Milliseconds between segments", default=200, high=60_000)
    ]
    speaker_silence: Annotated[
        int | None,
        Input(
            "INT32",
            "Milliseconds at a change of speaker",
            high=60_000,
            default_in_words="200 more than between segments",
        ),
    ]
    max_pause_ms: Annotated[
        int | None,
        Input(
            "INT32",
            "Shortens each longer pause in the speech to this many milliseconds",
            low=100,
            high=60_000,
            default_in_words="no limit",
        ),
    ]
    fade_ms: Annotated[
        int,
        Input("INT32", "Milliseconds of fade at each segment's end; 0 is none", default=20, high=1000),
    ]
    level_voices: Annotated[bool, Input("BOOL", "Bring each voice to the same loudness", default=False)]

    # Sampling the codes
    num_beams: Annotated[
        int,
        Input(
            "INT32",
            "The beams of the search; each takes a slot of the decoder",
            default=1,
            low=1,
            high=4,
            limit="max_beams",
        ),
    ]
    temperature: Annotated[
        float, Input("FP32", "The sampling temperature; 0 is greedy", default=0.8, high=100)
    ]
    top_k: Annotated[
        int,
        Input(
            "INT32", "Sample from this many of the likeliest codes; 0 keeps all", default=30, high=2**31 - 1
        ),
    ]
    top_p: Annotated[
        float, Input("FP32", "The probability mass that nucleus sampling keeps", default=0.8, high=1)
    ]
    repetition_penalty: Annotated[
        float,
        Input(
            "FP32", "The penalty on codes that a segment has used already", default=10.0, low=0.01, high=1000
        ),
    ]
    max_mel_tokens: Annotated[
        int,
        Input(
            "INT32",
            "The most codes in a segment; a second is 25 codes in 2.5, and 50 in 2.0",
            default=1500,
            low=1,
            high=1815,
            limit="max_mel_tokens",
        ),
    ]

    # Flow matching
    diffusion_steps: Annotated[
        int,
        Input(
            "INT32",
            "The steps of the flow solver; fewer are faster",
            default=25,
            low=1,
            high=200,
            default_in_words="25, or 11 with the `fast` preset, or as export chose with `fastest`",
        ),
    ]
    cfg_rate: Annotated[
        float,
        Input(
            "FP32", "The strength of classifier-free guidance; 0 halves the DiT's work", default=0.7, high=10
        ),
    ]

    # Listening to the result, which needs the aligner
    word_timestamps: Annotated[
        bool, Input("BOOL", "Add each word's start and end to the details; needs the aligner", default=False)
    ]
    max_takes: Annotated[
        int,
        Input(
            "INT32",
            "Draw a segment up to this often, until it is heard to say its text; needs the aligner",
            default=1,
            low=1,
            high=10,
        ),
    ]

    # The request as a whole
    seed: Annotated[
        int,
        Input(
            "INT64", "The same seed repeats a result", default=0, high=2**32 - 1, default_in_words="random"
        ),
    ]
    timeout_seconds: Annotated[
        float,
        Input(
            "FP32",
            "Give up this long after the request arrives; it can only shorten the server's own timeout",
            default=0.0,
            high=1_000_000,
            default_in_words="no limit",
        ),
    ]

    # Streaming
    first_chunk_ms: Annotated[
        int,
        Input(
            "INT32",
            "Milliseconds in the first chunk; less comes sooner",
            default=400,
            low=50,
            high=60_000,
            only_for_streams=True,
        ),
    ]
    stream_by_segment: Annotated[
        bool,
        Input(
            "BOOL",
            "Send whole segments: later, but the same audio as unstreamed",
            default=False,
            only_for_streams=True,
        ),
    ]
    cuts: Annotated[
        str,
        Input(
            "STRING",
            "Where chunks end: `auto` follows the server's speed, and a stream's `details.cuts` repeat it",
            default="",
            high=50_000,
            default_in_words="auto, or with a seed each chunk doubles",
            only_for_streams=True,
        ),
    ]
    wait_for_turn: Annotated[
        bool,
        Input(
            "BOOL",
            "Wait if the server has all the listeners that it can carry; if false, be refused at once",
            default=True,
            only_for_streams=True,
        ),
    ]


TABLE: dict[str, Input] = {name: hint.__metadata__[0] for name, hint in Inputs.__annotations__.items()}
