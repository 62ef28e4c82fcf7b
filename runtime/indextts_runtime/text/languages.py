"""Lists the model's languages, and guesses the language of a text and of each of its sentences."""

import re
from collections.abc import Iterator
from itertools import groupby

from .traced import TracedText

# These are Whisper's languages. The order gives each its control token and its row of the embeddings.
TOKEN_LANGUAGES = (  # noqa: SIM905
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su"
).split()
# The added languages have an embedding but no token. The last serves any language that has none of its own.
EMBEDDED_LANGUAGES = [*TOKEN_LANGUAGES, "yue", "minnan", "wuyu", "dialect", "zh/en", "en/zh", "common"]

HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003ffff]")
# Kana and Han characters are written without spaces between words.
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")
# They are tried in this order, because Japanese has Han characters too.
WRITING_SYSTEMS = {
    "ja": re.compile("[\u3041-\u3096\u30a1-\u30fa]"),
    "zh": HAN,
    "ar": re.compile("[\u0621-\u064a]"),
}

# This matches a pinyin syllable with its tone. A pattern that includes it or `PINYIN_WORD` must be verbose.
SYLLABLE = re.compile(
    r"""
    (?ai:
        (?: [zcs]h | [bpmfdtnlgkhzcsryw] )                      # an initial,
        (?: [aeo]ng | [ae][ni] | ao | ou | [aeoi]               # with a plain final
          | u (?: ang | a[in] | [aoine] )?                      # or a final in u
        )
      | [bpmdtnljqxy] i (?: [ao]ng | a[no] | ng | [aeun] )?     # or an initial with a final in i
      | [jqxnl] [uüÜv] (?: an | [en] )?                         # or an initial with a final in ü
      | [ae]ng | [ae][ni] | ao | ou | er | [aeo]                # or a final alone
    )
    [1-5]                                                       # the tone
    """,
    re.VERBOSE,
)
PINYIN_WORD = re.compile(
    rf"""
    (?<![A-Za-z0-9])
    (?:{SYLLABLE.pattern})++
    (?! [A-Za-z0-9%] | [.:]\d )     # a tone is not the start of a longer number or word
    """,
    re.VERBOSE,
)
LATIN_WORD = re.compile(r"(?<![0-9a-zà-öø-ÿ])[a-zà-öø-ÿ]+")
# This matches a run of printable ASCII that holds "://", "@" or "www.".
ADDRESS_LIKE = re.compile(r"(?<![!-~])(?=[!-~]*?(?:://|@|www\.))[!-~]+")
SENTENCE_END = re.compile(r"(?<=[。！？\n])|(?<=[.!?] )")

# These are common words that the other language lacks.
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
    """Guesses from the writing system, and for Latin letters chooses pinyin, Spanish or English."""
    for language, letters in WRITING_SYSTEMS.items():
        if letters.search(text):
            return language
    text = ADDRESS_LIKE.sub(" ", text)
    pinyin_words = [word for word in PINYIN_WORD.findall(text) if len(word) > 2]
    words = LATIN_WORD.findall(text.lower())
    if pinyin_words and len(pinyin_words) * 2 > len(words):
        return "zh"
    spanish = sum(1 for word in words if word in SPANISH or SPANISH_LETTER.search(word))
    spanish += 3 * len(re.findall("[¿¡]", text))
    english = sum(1 for word in words if word in ENGLISH)
    # One Spanish word is not enough in a longer text: "Visit Los Angeles today".
    return "es" if spanish > english and spanish >= min(2, len(words) - 1) else "en"


def split_by_language(text: TracedText, language: str) -> Iterator[tuple[TracedText, str]]:
    """Yields each run of sentences with its language.

    Chinese and English often share a text, and each sentence has its numbers read in its own language.
    """
    if language not in ("zh", "en", "zhen"):
        yield text, language
        return
    usual = "en" if language == "en" else "zh"
    sentences = SENTENCE_END.split(text.text)
    start = 0
    for run_language, run in groupby(sentences, lambda sentence: _chinese_or_english(sentence, usual)):
        end = start + sum(map(len, run))
        yield text[start:end], run_language
        start = end


def _chinese_or_english(sentence: str, usual: str) -> str:
    """Returns the text's `usual` language, unless the other clearly prevails in this sentence."""
    han_characters = len(HAN.findall(sentence))
    if usual == "en" and not han_characters:
        return usual
    prose = PINYIN_WORD.sub(" ", ADDRESS_LIKE.sub(" ", sentence))
    latin_words = len(LATIN_WORD.findall(prose.lower()))
    if usual == "en":
        return "zh" if han_characters > latin_words else "en"
    return "en" if latin_words >= 3 + 2 * han_characters else "zh"
