"""Works out which characters a SentencePiece vocabulary has, and what stands in for those that it lacks."""

import unicodedata
from collections import Counter
from functools import lru_cache
from typing import Any

from indextts_protocol.text.sentences import OWN_COMMAS, OWN_QUESTION_MARKS, OWN_STOPS

from ..characters import simplify_chinese
from ..traced import TracedText
from ..writing import CJK, LATIN, recase, script_of, script_of_letter

PLAIN_MARKS = {
    **dict.fromkeys(OWN_STOPS, "."),
    **dict.fromkeys(OWN_QUESTION_MARKS, "?"),
    **dict.fromkeys(OWN_COMMAS, ","),
}
WITHOUT_TONES = dict.fromkeys([0x300, 0x301, 0x303, 0x309, 0x323])  # The marks of ê or ơ make another vowel.
COMMON_TRADITIONAL = "這們說個來電東學國會"  # The official vocabulary has only rarer ones.
LEAST_LETTERS = 5  # With fewer letters of a script, they are strays of its corpus.


class Alphabet:
    """Holds the characters of a vocabulary's pieces."""

    def __init__(self, model: Any) -> None:
        self._model = model
        special = (model.is_control, model.is_unknown, model.is_byte)
        ids = [id_ for id_ in range(model.get_piece_size()) if not any(is_(id_) for is_ in special)]
        self._letters = set(filter(str.isalpha, "".join(model.id_to_piece(ids))))
        self._scripts = Counter(script_of_letter(letter) for letter in self._letters if not letter.isascii())
        self._stand_in = lru_cache(16384)(self._find_stand_in)

    @property
    def case(self) -> str:
        """The official code writes in capitals, so a trainer kept to that if its vocabulary has them."""
        small, capitals = (set(filter(test, self._letters)) for test in (str.islower, str.isupper))
        lacking = [letter for letter in small if letter.upper() not in capitals]
        if len(lacking) <= len(capitals) / 10:
            return "upper"
        return "lower" if len(capitals) <= len(small) / 10 else "keep"

    @property
    def has_traditional_chinese(self) -> bool:
        return not self._letters.isdisjoint(COMMON_TRADITIONAL)

    def writes(self, language: str) -> bool:
        """Says whether it has a language's script, beyond the Chinese and English of the official one."""
        script = "HIRAGANA" if language == "ja" else script_of(language)
        return script != CJK and self._scripts[script] >= (1 if script == LATIN else LEAST_LETTERS)

    def spell(self, text: str, language: str) -> str:
        """Replaces each character that has no token, if one that is near it has."""
        return text.translate(
            {ord(character): self._stand_in(character, language) for character in set(text)}
        )

    def _find_stand_in(self, character: str, language: str) -> str:
        forms = [character, PLAIN_MARKS.get(character), simplify_chinese(TracedText.typed(character)).text]
        letters = [character]
        # "cafe" is nearer to café than an unknown token is. Without its marks, a kana is another sound.
        if script_of_letter(character) == LATIN:
            decomposed = unicodedata.normalize("NFD", character)
            letters += [unicodedata.normalize("NFC", decomposed.translate(WITHOUT_TONES)), decomposed[0]]
        forms += [recase(letter, case, language) for letter in letters for case in ("keep", "upper", "lower")]
        known = (form for form in forms if form and self._model.unk_id() not in self._model.encode(form))
        return next(known, "" if script_of_letter(character) == "COMBINING" else character)
