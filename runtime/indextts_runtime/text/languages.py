"""Lists the model's languages, and chooses the language of a text and of each of its sentences."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from indextts_protocol.text.sentences import OWN_ENDS

from .evidence import COMMON_WORDS, HAN_LETTERS, Evidence, weigh
from .traced import TracedText
from .writing import CJK, LANGUAGES_OF_SCRIPT, LATIN, script_of

# These are Whisper's languages. The order gives each its control token and its row of the embeddings.
TOKEN_LANGUAGES = (  # noqa: SIM905
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su"
).split()
# The added languages have an embedding but no token. The last serves any language that has none of its own.
EMBEDDED_LANGUAGES = [*TOKEN_LANGUAGES, "yue", "minnan", "wuyu", "dialect", "zh/en", "en/zh", "common"]

HAN = re.compile(f"[{HAN_LETTERS}]")
# Kana and Han characters are written without spaces between words.
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff]")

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
# This matches a run of printable ASCII that holds "://", "@" or "www.".
ADDRESS_LIKE = re.compile(r"(?<![!-~])(?=[!-~]*?(?:://|@|www\.))[!-~]+")
SENTENCE_END = re.compile(rf"(?<=[。！？\n{OWN_ENDS}])|(?<=[.!?] )(?<!\b[A-Z]\. )")  # An initial ends none.

# Their words and letters tell these from their script's commonest language, even if no checkpoint says so.
DISTINCTIVE = ("ja", "vi", "es", "tr", "uk", "fa", "ur")
CLEAR_EVIDENCE = 3


@dataclass(frozen=True)
class Languages:
    """Holds what a checkpoint speaks, and chooses among that by the weight of a text's evidence."""

    declared: tuple[str, ...] = ()  # The first is the default.
    can_write: Callable[[str], bool] = lambda language: True  # It asks the vocabulary.
    keeps_traditional: bool = False  # Without this, traditional Chinese is simplified.
    spaces_japanese: bool = True  # With this, Japanese is divided into words.

    def guess(self, text: str) -> str:
        """Returns the language of a whole text: first its script, and then one of that script's."""
        text = ADDRESS_LIKE.sub(" ", text)
        pinyin_words = sum(len(word) > 2 for word in PINYIN_WORD.findall(text))
        evidence = weigh(PINYIN_WORD.sub(" ", text))
        script = self._heaviest_script(evidence)
        if script in (None, LATIN) and pinyin_words > evidence.words[LATIN]:
            return "zh"
        if not script:
            return self.declared[0] if self.declared else "en"
        return self._of_script(script, evidence)

    def split(self, text: TracedText, language: str, is_guessed: bool) -> Iterator[tuple[TracedText, str]]:
        """Yields each run of sentences with the language in which its numbers are read."""
        usual = "zh" if language == "zhen" else language
        sentences = SENTENCE_END.split(text.text)
        shown = [self._of_sentence(sentence, usual) for sentence in sentences]
        # A guess changes as a text grows, so a sentence with no words goes with the one before it.
        last = next(filter(None, shown), usual) if is_guessed else usual
        languages = []
        for own in shown:
            languages.append(own or last)
            last = languages[-1] if is_guessed else usual
        start = 0
        for run_language, run in groupby(zip(languages, sentences, strict=True), itemgetter(0)):
            end = start + sum(len(sentence) for _, sentence in run)
            yield text[start:end], run_language
            start = end

    def _of_sentence(self, sentence: str, usual: str) -> str | None:
        """Returns the text's `usual` language unless another clearly prevails, or None if it has no words."""
        sentence = ADDRESS_LIKE.sub(" ", sentence)
        evidence = weigh(PINYIN_WORD.sub(" ", sentence))
        if not evidence.words and not PINYIN_WORD.search(sentence):
            return None
        own, script = script_of(usual), self._heaviest_script(evidence)
        if script == LATIN != own:
            # Latin letters alone tell little, as they also spell names and romanise other languages.
            language = self._of_script(LATIN, evidence)
            is_prose = evidence.words[LATIN] >= CLEAR_EVIDENCE + 2 * evidence.words[own]
            is_prose = is_prose and (evidence.has_common_words or not HAN.search(sentence))
            is_shown = (
                evidence.languages[language] >= 2 and evidence.scripts[LATIN] > 2 * evidence.scripts[own]
            )
            return language if is_shown or (usual == "zh" and is_prose) else usual
        if script and script != own and evidence.scripts[script] > evidence.scripts[own]:
            return self._of_script(script, evidence)
        rival = self._rival(usual, evidence)
        return rival if _clearly_prevails(rival, usual, evidence) else usual

    def _heaviest_script(self, evidence: Evidence) -> str | None:
        """Other scripts borrow Latin words, so Latin must lead by far, or show its own common words."""
        weights = {script: weight for script, weight in evidence.scripts.items() if self._first_of(script)}
        latin = weights.pop(LATIN, 0) / (1 if evidence.has_common_words else 2)
        other = max(weights, key=weights.__getitem__, default=None)
        return LATIN if latin > weights.get(other or "", 0) else other

    def _of_script(self, script: str, evidence: Evidence) -> str:
        first = self._first_of(script)
        rival = self._rival(first, evidence)
        if first in self.declared:
            return rival if _clearly_prevails(rival, first, evidence) else first
        # One Spanish word is not enough in a longer text: "Visit Los Angeles today".
        least = 1 if script == CJK else min(2, evidence.words[script] - 1)
        return rival if evidence.languages[rival] >= least else first

    def _first_of(self, script: str) -> str:
        """Returns the language that a script stands for, or nothing if the checkpoint cannot speak it."""
        declared = [language for language in self.declared if script_of(language) == script]
        commonest = ["en"] if script == LATIN else LANGUAGES_OF_SCRIPT.get(script, [])[:1]
        return next(iter(declared or filter(self.can_write, commonest)), "")

    def _rival(self, language: str, evidence: Evidence) -> str:
        """Returns the likeliest of the languages that share this one's script, itself included."""
        script = script_of(language)
        commonest = LANGUAGES_OF_SCRIPT.get(script, ["en"])[0]
        # Any other language shares too many words with a distinctive one, as French does with Spanish.
        others: Sequence[str] = DISTINCTIVE
        if language != commonest:
            others = [commonest] if language == "ja" or script == LATIN else []
        rivals = [language, *self.declared, *filter(self.can_write, others)]
        return max((each for each in rivals if script_of(each) == script), key=evidence.languages.__getitem__)


def _clearly_prevails(rival: str, usual: str, evidence: Evidence) -> bool:
    """Compares two languages of one script."""
    script, weight = script_of(usual), evidence.languages[rival]
    against = max(evidence.languages[usual], evidence.accented_words if rival == "en" else 0)
    # The common words of most languages are not listed, so it means little that none was found.
    if script == LATIN and usual not in COMMON_WORDS:
        against += 1.5
    fills_a_short_text = weight >= 2 and (script == CJK or weight >= 0.4 * evidence.words[script])
    return (weight >= CLEAR_EVIDENCE or fills_a_short_text) and weight > 2 * against


def guess_language(text: str) -> str:
    """Guesses as the official IndexTTS-2.5 is served."""
    return Languages().guess(text)
