"""Weighs what a text shows of its language. Names, terms and short quotations show little."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import lru_cache

from indextts_protocol.text.sentences import OWN_ENDS

from .writing import CJK, LATIN, SIGNS, script_of_letter

HAN_LETTERS = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003ffff"
HIRAGANA, KATAKANA = "\u3041-\u3096", "\u30a1-\u30fa"
CJK_LETTERS = f"{HAN_LETTERS}{HIRAGANA}{KATAKANA}ー々"
LETTER = rf"[^\W\d_{CJK_LETTERS}]"
RUN = re.compile(
    rf"""
      (?P<cjk> [{CJK_LETTERS}]+ )
    | (?P<symbol> (?<=\d) [A-Za-z]+                             # a unit,
                | [A-Za-z]{{1,3}} (?= [ ]?[=+*^×÷/<>] | \) | '?\( )  # a variable or a function,
                | (?<!['’]) [b-df-hj-np-xz] (?! {LETTER} | ['’] )
                | (?<=[=+*/^×÷][ ]) [A-Za-z]{{1,3}} \b
                | [\u0391-\u03c9]{{1,2}} (?![\u0386-\u03ce]) [A-Za-z]*  # or Greek as in a formula or μg
      )
    | {LETTER} (?: {LETTER} | [{SIGNS}] )*
    """,
    re.VERBOSE,
)
KANA_RUN = re.compile(f"(?P<hiragana>[{HIRAGANA}]+)|[{KATAKANA}][{KATAKANA}ー]*")
QUOTATION = re.compile(
    r"""[(（“「『«《‘][^()（）“”「」『』«»《》‘’\n]{1,40}[)）”」』»》’]|(?<!\w)(["'])[^"'\n]{1,40}\1(?!\w)"""
)
MOST_QUOTED_WORDS, MOST_QUOTED_CHARACTERS = 4, 12
# A run of Han or kana between these stands in a Latin sentence as one word does.
BEFORE_A_WORD = re.compile(r"[A-Za-z][,:]? (?:[^\w\s]?[\d.,]+ )?\Z")
AFTER_A_WORD = re.compile(r"[.,!?](?: |\Z)|(?: [^\w\s]?[\d.,]+)? [A-Za-z]")
# No other language starts a sentence so, whereas a title such as "The Wall" may start any.
ENGLISH_OPENING = re.compile(r"\W*(?:The|This|That|There|It|They|She|You|Our|What) [a-z]")
SENTENCE_START = re.compile(rf"(?:\A|[.!?\n¿¡。！？{OWN_ENDS}])\W*\Z")
# Chinese, Hindi and Arabic borrow Latin names and terms all the time, and hardly ever a word such as "the".
COMMON_WORD_WEIGHT, NAME_WEIGHT = 2, 0.5
UNSPACED_SCRIPTS, LETTERS_IN_A_WORD = ("THAI", "LAO", "KHMER", "MYANMAR"), 4

# These are each language's common words, without those that are as common in English.
COMMON_WORDS = {
    language: set(words.split())
    for language, words in {
        "en": "the an and of to in is are was were it that this with for on at you i we they she have has be "
        "not my from by or but what how hello please thanks will can do your our his her there had which",
        "es": "el la los las un una unos de del al y en que es por para con su sus se lo le mi tu te yo pero "
        "como muy este esta esto eso hay tengo tiene estoy soy hola gracias buenos buenas favor cuesta "
        "quiero",
        "vi": "và là có không tôi các này cho trong ngày tháng năm giá chào đang đi đây",
        "tr": "ve bir bu için çok ile değil var yok gibi daha bugün saat merhaba",
        "de": "der die das und ist nicht ein eine ich sie wir mit auf für von zu den dem es im um sind",
        "fr": "le la les un une des du de et est que qui dans pour pas je il elle nous vous avec sur au ce",
        "pt": "o os um uma de da dos das e que em não para com por eu ele ela na se mais",
        "it": "il lo la gli le un una di e che non per con sono del della nel ho ha mi",
        "nl": "de het een en van dat niet ik je zijn op met voor er heb",
        "id": "yang dan di ini itu dengan untuk tidak dari saya ada akan ke",
    }.items()
}
# A word with one of these letters speaks for the language, among those that share its script.
OWN_LETTERS = {
    language: re.compile(f"[{letters}]")
    for language, letters in {
        "es": "ñáíóú",
        "vi": "ơưĩũ\u1ea0-\u1ef9",
        "tr": "ğış\u0307",  # In lower case, İ keeps its dot as an accent.
        "de": "äöüß",
        "fr": "àâçéèêëîôùûœ",
        "pt": "ãõçáâêô",
        "it": "àèìòù",
        "ru": "ыэъё",
        "uk": "їєґі",
        "ar": "ةيك",
        "fa": "پچژگکی",
        "ur": "ٹڈڑںےہھکی",
    }.items()
}
CHINESE_WORDS = "的了是在我你他她很那都也就和有"


@dataclass
class Evidence:
    """Holds how much of a text is in each script, and how much speaks for each language."""

    scripts: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    languages: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    words: Counter[str] = field(default_factory=Counter)  # By script. Each Han character or kana is one.
    has_common_words: bool = False
    accented_words: float = 0  # These speak for any language of the Latin script but English.


def weigh(text: str) -> Evidence:
    """Leaves out short quotations and brackets, unless they are nearly all that the text has."""
    has_kana = bool(KANA_RUN.search(text))
    unquoted = QUOTATION.sub(_unless_short, text)
    evidence = _weigh(unquoted, has_kana)
    return evidence if unquoted == text or evidence.words.total() >= 2 else _weigh(text, has_kana)


def _unless_short(quotation: re.Match[str]) -> str:
    runs = list(RUN.finditer(quotation[0]))
    characters = sum(len(run[0]) for run in runs if run["cjk"])
    return " " if len(runs) <= MOST_QUOTED_WORDS and characters <= MOST_QUOTED_CHARACTERS else quotation[0]


def _weigh(text: str, has_kana: bool) -> Evidence:
    evidence = Evidence()
    evidence.languages["es"] = 3 * (text.count("¿") + text.count("¡"))
    evidence.languages["en"] = bool(ENGLISH_OPENING.match(text))
    for run in RUN.finditer(text):
        before = text[max(0, run.start() - 12) : run.start()]
        if run["cjk"]:
            is_one_word = BEFORE_A_WORD.search(before) and AFTER_A_WORD.match(text, run.end())
            _add_cjk(evidence, run[0], bool(is_one_word) and len(run[0]) <= MOST_QUOTED_CHARACTERS, has_kana)
        elif not run["symbol"]:
            _add_word(
                evidence, run[0], run[0].istitle() and len(run[0]) > 1 and not SENTENCE_START.search(before)
            )
    return evidence


def _add_word(evidence: Evidence, word: str, is_a_name: bool) -> None:
    script, weight = script_of_letter(word[0]), NAME_WEIGHT if is_a_name else 1
    common_in, spelt_as = _languages_of(word.lower())
    for language in {*common_in, *spelt_as}:
        evidence.languages[language] += weight
    is_common = script == LATIN and not is_a_name and len(word) > 1 and bool(common_in)
    length = len(word) / LETTERS_IN_A_WORD if script in UNSPACED_SCRIPTS else 1
    evidence.scripts[script] += COMMON_WORD_WEIGHT if is_common else weight * length
    evidence.words[script] += 1
    evidence.accented_words += weight if script == LATIN and not word.isascii() else 0
    evidence.has_common_words |= is_common


@lru_cache(4096)
def _languages_of(word: str) -> tuple[list[str], list[str]]:
    return (
        [language for language, words in COMMON_WORDS.items() if word in words],
        [language for language, letters in OWN_LETTERS.items() if letters.search(word)],
    )


def _add_cjk(evidence: Evidence, run: str, is_one_word: bool, has_kana: bool) -> None:
    is_a_loan = len(run) > 1 and KANA_RUN.fullmatch(run)
    evidence.scripts[CJK] += len(run) if not is_one_word else NAME_WEIGHT if is_a_loan else 1
    evidence.words[CJK] += len(run)
    # Japanese has a particle or an ending after every few characters, and a borrowed word is a single run.
    for kana in KANA_RUN.finditer(run):
        evidence.languages["ja"] += min(len(kana[0]), 2) if kana["hiragana"] else 1
    for character in KANA_RUN.sub("", run):
        in_japanese, in_chinese = _standards_with(character)
        if not in_japanese:
            evidence.languages["zh"] += 1
        elif character in CHINESE_WORDS:  # Japanese has these too, though seldom.
            evidence.languages["zh"] += 0.5
        elif has_kana and not in_chinese:
            evidence.languages["ja"] += 1


@lru_cache(8192)
def _standards_with(character: str) -> tuple[bool, bool]:
    """Says whether Japan's character set has it, and whether either of the Chinese ones does."""
    japanese, *chinese = (bool(character.encode(name, "ignore")) for name in ("shift_jis", "gb2312", "big5"))
    return japanese, any(chinese)
