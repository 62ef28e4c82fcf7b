"""The names by which a text may ask for an emotion: the model's own, Azure's styles, and everyday words."""

from ..table import EMOTIONS, MAX_EMOTION_SUM

NAMES = {
    "happy": "happily cheerful cheerfully joyful joy glad delighted 高兴 开心 快乐 愉快 喜",
    "angry": "angrily anger furious furiously mad 生气 愤怒 恼怒 怒",
    "sad": "sadly sadness unhappy sorrowful tearful 悲伤 伤心 难过 哀",
    "afraid": "fearful fearfully fear scared frightened terrified 害怕 恐惧 惧",
    "disgusted": "disgust disgruntled 厌恶 反感 嫌弃",
    "melancholic": "melancholy depressed gloomy 低落 忧郁 沮丧",
    "surprised": "surprise amazed astonished shocked 惊讶 吃惊 惊喜",
    "calm": "calmly gentle gently 平静 冷静 温柔",
}
# Each of these is a mix, with the share of each emotion. With none, the voice speaks as its clip does.
MIXES: dict[str, dict[str, float]] = {
    **{name: {} for name in ("neutral", "default", "general", "自然", "中性")},
    **{name: {"happy": 0.75, "surprised": 0.25} for name in ("excited", "excitedly", "兴奋", "激动")},
    **{name: {"happy": 0.375, "calm": 0.375} for name in ("friendly", "affectionate", "hopeful")},
    "empathetic": {"sad": 0.25, "calm": 0.5},
    "unfriendly": {"angry": 0.25, "disgusted": 0.5},
    **{name: {emotion: 1} for emotion, others in NAMES.items() for name in (emotion, *others.split())},
}


def weights_of(name: str) -> tuple[float, ...] | None:
    """Returns the `emo_vector` that a name stands for, if it is known."""
    if (mix := MIXES.get(name.strip().casefold().removesuffix("地"))) is None:
        return None
    return tuple(round(MAX_EMOTION_SUM * mix.get(emotion, 0), 4) for emotion in EMOTIONS)
