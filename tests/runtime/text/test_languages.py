"""The front end follows a fine-tune's vocabulary and languages, and weighs the evidence for each."""

import re
from unittest import mock

import pytest

from indextts_runtime.errors import InvalidInput
from indextts_runtime.text import nemo
from indextts_runtime.text.frontend import TOKENIZERS, TextPreparer
from indextts_runtime.text.languages import EMBEDDED_LANGUAGES, Languages
from indextts_runtime.text.locales.data import locale_data
from indextts_runtime.text.segment.words import split_words
from tests.support.fine_tunes import train_byte_pairs, train_sentence_pieces
from tests.support.text import VERSIONS, prepare, said, tokenizer

# Each has what is typed, its words, and those words in capitals. The readings are model-labelled.
SENTENCES = {
    "vi": (
        "Tiếng Việt rất đẹp, tôi học 25 giờ.",
        "Tiếng Việt rất đẹp, tôi học hai mươi lăm giờ.",
        "TIẾNG VIỆT RẤT ĐẸP, TÔI HỌC HAI MƯƠI LĂM GIỜ.",
    ),
    "ja": ("東京で3時に電車が来ます。", "東京で三時に電車が来ます.", "東京で三時に電車が来ます."),
    "hi": ("मेरे पास २५ किताबें हैं।", "मेरे पास पच्चीस किताबें हैं।", "मेरे पास पच्चीस किताबें हैं।"),
    "tr": (
        "İzmir'de 12 kişi ılık çay içti.",
        "İzmir'de on iki kişi ılık çay içti.",
        "İZMİR'DE ON İKİ KİŞİ ILIK ÇAY İÇTİ.",
    ),
}


@pytest.fixture
def trained(tmp_path):
    """Gives a front end whose vocabulary was trained on a text, and a way to spell its ids again."""

    def make(version, corpus, declared=(), letter_case=""):
        if version == "2.0":
            kind, path = "sentencepiece", train_sentence_pieces(tmp_path / "bpe.model", [corpus])
        else:
            kind, path = "tiktoken", train_byte_pairs(tmp_path / "own.tiktoken", [corpus], merges=12)
        own = TOKENIZERS[kind](path, declared, letter_case)
        preparer = TextPreparer(own, 600, {})

        def heard(text, lang="auto"):
            prepared = preparer.prepare(text, lang, None, True)
            (segment,) = prepared.segments
            if version == "2.0":
                return own._model.decode(segment.ids), prepared
            return own._encoding.decode(segment.ids[2:-1]).strip(), prepared

        return heard

    with mock.patch.object(nemo, "PACKAGE", "not-installed"):
        yield make


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("lang", SENTENCES)
def test_a_sentence_reaches_the_talker_whole(trained, version, lang, is_declared):
    typed, words, capitals = SENTENCES[lang]
    expected = capitals if version == "2.0" else words
    heard = trained(version, f"{expected} {expected[:6]}" * 2, [lang] if is_declared else [])
    for given in (lang, "auto"):
        spelt, prepared = heard(typed, given)
        assert (spelt.replace(" ", "") if lang == "ja" else spelt) == expected
        assert prepared.language == lang
        assert prepared.language_row == (0 if version == "2.0" else EMBEDDED_LANGUAGES.index(lang))
        is_known = is_declared or (version, lang) == ("2.5", "ja")
        assert prepared.warnings == ([] if is_known else [f"the model was not trained on lang '{lang}'"])


@pytest.mark.parametrize("version", VERSIONS)
def test_the_case_is_the_vocabularys_by_the_languages_rules(trained, version):
    corpus = "ılık izmir ırmak iki " * 3
    assert trained(version, corpus, ["tr"])("ILIK İzmir")[0] == "ılık izmir"
    both = corpus + "ILIK İZMİR " * 3
    assert trained(version, both, ["tr"], "keep")("ILIK İzmir")[0] == "ILIK İzmir"
    assert trained(version, both, ["tr"], "upper")("ılık izmir")[0] == "ILIK İZMİR"


def test_only_what_the_vocabulary_lacks_is_folded(trained):
    spelt, prepared = trained("2.0", "学 電 TIẾNG VIÊT CAFE. " * 3, ["vi"])("Tiếng Việt café 學電। Ж")
    assert spelt.startswith("TIẾNG VIÊT CAFE 学 電 .")
    assert prepared.warnings == ["the vocabulary lacks: Ж"]


def test_traditional_chinese_is_kept_for_a_checkpoint_that_has_it(trained):
    assert trained("2.0", "這們說個來 这三")("這3個")[0] == "這 三 個"
    assert trained("2.5", "這們說個來 这三 " * 2, ["zh-hant"])("這3個")[0] == "這三個"
    assert said("這3個") == "这三个"


@pytest.mark.parametrize("lang", ["ja", "vi", "hi", "yue", "klingon"])
def test_a_language_that_the_vocabulary_cannot_write_is_refused(lang):
    with pytest.raises(InvalidInput, match="must be auto, zh or en for IndexTTS-2"):
        prepare("2.0", "a", lang)


@pytest.mark.parametrize(
    ("lang", "typed", "spoken"),
    [
        (
            "vi",
            "Giá 1.250.000đ, giảm 15%",
            "Giá một triệu hai trăm năm mươi nghìn đồng, giảm mười lăm phần trăm",
        ),
        ("vi", "Thứ 4, ngày 30/4, lúc 8h30", "thứ tư, ngày ba mươi tháng tư, lúc tám giờ ba mươi"),
        ("vi", "Ngày 2/9/1945", "Ngày hai tháng chín năm một nghìn chín trăm bốn mươi lăm"),
        ("vi", "Đi 2-3 km ở -5,5°C", "Đi hai đến ba kilômét ở âm năm phẩy năm độ C"),
        ("vi", "Gọi 0912 345 678", "Gọi không chín một hai, ba bốn năm, sáu bảy tám"),
        ("vi", "Có $5 triệu, 10 - 2 = 8", "Có năm triệu đô la, mười trừ hai bằng tám"),
        ("vi", 'Mã <say-as interpret-as="digits">42</say-as>', "Mã bốn hai"),
        ("hi", "₹1,25,000 और 2.5 kg", "एक लाख पच्चीस हज़ार रुपये और दो दशमलव पाँच किलोग्राम"),
        ("hi", "वह 10:30 बजे 5वीं बार आया।\nठीक", "वह दस बजकर तीस मिनट पाँचवीं बार आया। ठीक"),
        (
            "tr",
            "2024'te %25 indirim, 4'ü 20 TL",
            "iki bin yirmi dörtte yüzde yirmi beş indirim, dördü yirmi lira",
        ),
        ("tr", "Bu 3. kat. Sayı 5. Sonra", "Bu üçüncü kat. Sayı beş. Sonra"),
        ("tr", "29.10.1923, 14:05", "yirmi dokuz Ekim bin dokuz yüz yirmi üç, on dört sıfır beş"),
        ("de", "Am 3. Mai um 10:30 Uhr 1 km", "Am dritten Mai um zehn Uhr dreißig ein Kilometer"),
        ("fr", "Le 1er, 1 234,5 €", "Le premier, mille deux cent trente-quatre virgule cinq euros"),
        (
            "ru",
            "21 км, 22 км и 25 км",
            "двадцать один километр, двадцать два километра и двадцать пять километров",
        ),
        ("ko", "2024-03-15에", "이천이십사년 삼월 십오일에"),
        ("sw", "Ni 5 km", "Ni kilomita tano"),
        ("el", "Είναι 5; Ναι", "Είναι πέντε? Ναι"),
    ],
)
def test_numbers_dates_and_units_are_read_by_locale_data(lang, typed, spoken):
    assert said(typed, lang) == spoken


def test_no_digit_is_left_in_a_sample_of_the_languages():
    for lang in ["yue", "tl", "mt", *filter(locale_data, EMBEDDED_LANGUAGES[8::6])]:
        spoken = said("a 0 105; 999999999999, 1,5 2.25 -3 15/03/2024 10:05 5 km $9 1/2 1.2.3", lang)
        assert not re.search(r"[\d{}]", spoken), lang


def test_an_operator_with_no_reading_is_reported():
    assert "= has no reading in this language; write it as a word" in prepare("2.5", "1 = 1", "sw").warnings


@pytest.mark.parametrize(
    ("lang", "sentences"),
    [
        ("hi", ["वह घर गया। ", "हम नहीं गए॥ ", "ठीक है"]),
        ("ur", ["وہ گھر گیا۔ ", "ٹھیک ہے"]),
        ("am", ["ሰላም ነው። ", "እሺ"]),
    ],
)
def test_a_sentence_ends_at_its_scripts_own_mark(lang, sentences):
    found = TextPreparer(tokenizer("2.5"), 600, {}).sentence_ends(
        "".join(sentences), lang, "", "", "sentence", True
    )
    assert found.shown == sentences


def test_a_vowel_sign_divides_no_word():
    assert [word.text for word in split_words("मेरे पास किताबें हैं।")] == ["मेरे", "पास", "किताबें", "हैं"]


@pytest.mark.parametrize(
    ("declared", "text", "lang"),
    [
        ((), "I love ラーメン, it costs $12.", "en"),
        ((), "Buy 3 ラーメン bowls", "en"),
        ((), "He said 你好 3 times.", "en"),
        ((), "The word مرحبا has 5 letters.", "en"),
        ((), "We ate phở 3 times in Hà Nội.", "en"),
        ((), "Use 5 μg", "en"),
        ((), "El ramen (ラーメン) cuesta 12 euros.", "es"),
        ((), "我喜欢吃ラーメン，一碗25元。", "zh"),
        ((), "用 Docker Compose 部署 Triton Inference Server 2.0", "zh"),
        ((), "npm install 报错 404", "zh"),
        ((), "新型コロナ感染者300人", "ja"),
        ((), "iPhone 15を買った", "ja"),
        ((), "「ありがとう」", "ja"),
        ((), "У меня 3 книги.", "ru"),
        (("ja",), "東京 2020", "ja"),
        (("ja",), "今天是5号，我们走吧。", "zh"),
        (("vi", "en"), "25", "vi"),
        (("vi", "en"), "I have 3 cats and a dog.", "en"),
        (("tr",), "Her gün 5 km", "tr"),
        (("tr",), "Su da al, en az 3 el", "tr"),
        (("da",), "Jeg har 3 katte i huset for at lege", "da"),
        (("mr",), "माझ्याकडे 3 पुस्तके आहेत", "mr"),
    ],
)
def test_the_language_is_chosen_by_the_weight_of_the_evidence(declared, text, lang):
    assert Languages(declared).guess(text) == lang


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        (
            "The shop sells ramen (ラーメン) for $12. It opened in 1998.",
            "The shop sells ramen 'ラーメン' for twelve dollars. It opened in nineteen ninety eight.",
        ),
        ("Our sushi (すし) bar opened in 1998.", "Our sushi 'すし' bar opened in nineteen ninety eight."),
        ("这家店叫“奈雪の茶”，一杯25元，2015年开业。", "这家店叫'奈雪の茶',一杯二十五元,二零一五年开业."),
    ],
)
def test_a_quoted_foreign_word_changes_nothing_around_it(version, typed, spoken):
    assert said(typed, version=version) == spoken


@pytest.mark.parametrize(
    ("lang", "typed", "spoken"),
    [
        (
            "auto",
            "It has 3 rooms. Tiene 2 baños y una sala.",
            "It has three rooms. Tiene dos baños y una sala.",
        ),
        ("es", "Sale a las 5. The ticket costs $12.", "Sale a las cinco. The ticket costs twelve dollars."),
        ("auto", "他有多少？100。This is the one we want.", "他有多少?一百.This is the one we want."),
        ("es", "Vi The Lord of the Rings 3 veces.", "Vi The Lord of the Rings tres veces."),
        ("zh", "今日は3時です。今天有5个。", "今日は三時です.今天有五个."),
        ("vi", "Tôi có 2 vé. They are for 3 days.", "Tôi có hai vé. They are for three days."),
        ("hi", "mere paas 3 kitabein hain", "mere paas तीन kitabein hain"),
    ],
)
def test_each_sentence_has_its_numbers_read_in_its_own_language(lang, typed, spoken):
    assert said(typed, lang) == spoken
