"""Language codes, and a guess at the language of a text."""

import re
from collections.abc import Iterator
from itertools import groupby

from .traced import TracedText

# Whisper's codes. The order gives each its token and its row of the language embedding.
TOKEN_CODES = (  # noqa: SIM905
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su"
).split()
# These have a row but no token. The last is also the row of any code that has none of its own.
ROW_CODES = [*TOKEN_CODES, "yue", "minnan", "wuyu", "dialect", "zh/en", "en/zh", "common"]

HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003ffff]")
# In this order: Japanese has Han characters too.
SCRIPTS = {"ja": re.compile("[\u3041-\u3096\u30a1-\u30fa]"), "zh": HAN, "ar": re.compile("[\u0621-\u064a]")}

SYLLABLE = re.compile(
    "(?ai:(?:[zcs]h|[bpmfdtnlgkhzcsryw])(?:[aeo]ng|[ae][ni]|ao|ou|[aeoi]|u(?:ang|a[in]|[aoine])?)"
    "|[bpmdtnljqxy]i(?:[ao]ng|a[no]|ng|[aeun])?|[jqxnl][uüÜv](?:an|[en])?|[ae]ng|[ae][ni]|ao|ou|er|[aeo])[1-5]"
)
PINYIN_WORD = rf"(?<![A-Za-z0-9])(?:{SYLLABLE.pattern})++(?![A-Za-z0-9%]|[.:]\d)"
LATIN_WORD = re.compile(r"(?<![0-9a-zà-öø-ÿ])[a-zà-öø-ÿ]+")
ADDRESS_LIKE = re.compile(r"(?<![!-~])(?=[!-~]*?(?:://|@|www\.))[!-~]+")
SENTENCE_END = re.compile(r"(?<=[。！？\n])|(?<=[.!?] )")

# Common words that the other language lacks.
SPANISH = set(
    "el la los las un una unos de del al y en que es por para con su sus se lo le mi tu te yo pero como muy "  # noqa: SIM905
    "este esta esto eso hay tengo tiene estoy soy hola gracias buenos buenas favor cuesta quiero".split()
)
ENGLISH = set(
    "the an and of to in is are was were it that this with for on at you i we they she have has be not my "  # noqa: SIM905
    "from by or but what how hello please thanks will can do your our".split()
)
SPANISH_LETTER = re.compile("[ñáíóú]")


def guess_language(text: str) -> str:
    if by_script := next((code for code, script in SCRIPTS.items() if script.search(text)), None):
        return by_script
    text = ADDRESS_LIKE.sub(" ", text)
    syllables = [word for word in re.findall(PINYIN_WORD, text) if len(word) > 2]
    words = LATIN_WORD.findall(text.lower())
    if syllables and len(syllables) * 2 > len(words):
        return "zh"
    spanish = sum(word in SPANISH or bool(SPANISH_LETTER.search(word)) for word in words)
    spanish += 3 * len(re.findall("[¿¡]", text))
    english = sum(word in ENGLISH for word in words)
    # One Spanish word is not enough in a longer text: "Visit Los Angeles today".
    return "es" if spanish > english and spanish >= min(2, len(words) - 1) else "en"


def stretches(text: TracedText, language: str) -> Iterator[tuple[TracedText, str]]:
    """Chinese and English often share a text. Each sentence has its numbers read in its own language."""
    if language not in ("zh", "en", "zhen"):
        yield text, language
        return
    usual = "en" if language == "en" else "zh"
    start = 0
    for spoken, sentences in groupby(SENTENCE_END.split(text.text), lambda s: _chinese_or_english(s, usual)):
        end = start + sum(map(len, sentences))
        yield text[start:end], spoken
        start = end


def _chinese_or_english(sentence: str, usual: str) -> str:
    han = len(HAN.findall(sentence))
    if usual == "en" and not han:
        return usual
    words = len(LATIN_WORD.findall(re.sub(PINYIN_WORD, " ", ADDRESS_LIKE.sub(" ", sentence)).lower()))
    if usual == "en":
        return "zh" if han > words else "en"
    return "en" if words >= 3 + 2 * han else "zh"
