"""Ordinary texts that are easily misread, from tests/data/misread-text."""

import json

import pytest

from testkit.paths import DATA
from tests.support.text import said


def lines_of(name):
    return [json.loads(line) for line in (DATA / "misread-text" / name).read_bytes().splitlines()]


LINES, FURTHER = lines_of("misread-text.jsonl"), lines_of("further.jsonl")
# These readings are as right as the file's, for the reason above each.
ALSO_RIGHT = {
    # A product of two letters is not the word "ax".
    "当 $a > 0$ 时，函数 $y = ax$ 递增。": "当a大于零时,函数y等于a x递增.",
    # The hyphen was typed, and is silent.
    "Highs will be in the mid-70s tomorrow.": "Highs will be in the mid-seventies tomorrow.",
    # The currency was typed twice.
    "The role pays $80k-$95k.": "The role pays eighty thousand dollars to ninety-five thousand dollars.",
    # No text is given a final stop that it did not have.
    "| Feature | Free | Paid |\n|---|---|---|\n| Export | ❌ | ✅ |": "Feature, Free, Paid. Export, no, yes",
    # The spaces were typed, and are silent.
    "依次点击 我的 > 钱包 > 账单。": "依次点击 我的, 钱包, 账单.",
    # Both words for 200 are in use.
    "今晚下单满200-30。": "今晚下单满二百减三十.",
}


@pytest.mark.parametrize("line", LINES + FURTHER, ids=lambda line: line["kind"])
def test_each_text_has_its_right_reading(line):
    spoken, expected = said(line["text"], line["lang"]), ALSO_RIGHT.get(line["text"], line["expect"])
    assert all(part in spoken.lower() for part in line.get("must", []))
    assert not any(part in spoken.lower() for part in line.get("must_not", []))
    if line["lang"] == "ja":  # Where the words are divided is tested elsewhere.
        spoken, expected = spoken.replace(" ", ""), expected.replace(" ", "")
    assert spoken == expected


def test_each_kind_has_a_further_text():
    assert {line["kind"] for line in LINES} == {line["kind"] for line in FURTHER}


@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("809", "ثمانمائة وتسعة"),
        ("5300", "خمسة آلاف وثلاثمائة"),
        ("12", "اثنا عشر"),
        ("1.250", "واحد فاصلة اثنان خمسة صفر"),
    ],
)
def test_arabic_numbers_are_spelt_as_people_write_them(typed, spoken):
    assert said(typed, "ar") == spoken


@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("$1 و $2 و $5", "دولار واحد و دولاران و خمسة دولارات"),
        ("$11.05", "أحد عشر دولارًا و خمسة سنتات"),
        ("3 ساعات و 21 سنة", "ثلاث ساعات و إحدى وعشرون سنة"),
        ("3 دول و 3 مطارات و 4 سيارات", "ثلاث دول و ثلاثة مطارات و أربع سيارات"),
        ("7 ر.س و 13 ر.س", "سبعة ريالات سعودية و ثلاثة عشر ريالًا سعوديًا"),
        ("2 كم و 8 kg و 25 °C", "كيلومتران و ثمانية كيلوغرامات و خمس وعشرون درجة مئوية"),
        ("200 دولار و 5 مليون دولار", "مائتا دولار و خمسة ملايين دولار"),
        ("2 مليون شخص و 1 مليار يورو", "مليونا شخص و مليار يورو"),
        ("الغرفة رقم 3 مغلقة", "الغرفة رقم ثلاثة مغلقة"),
    ],
)
def test_an_arabic_number_and_its_noun_agree(typed, spoken):
    assert said(typed, "ar") == spoken


@pytest.mark.parametrize(
    ("typed", "spoken"),
    [
        ("Give 5 mg/5 mL", "Give five milligrams per five milliliters"),
        ("Up to 5 kg/11 lb", "Up to five kilograms slash eleven pounds"),
        ("C + O₂ → CO₂", "C plus O two yields CO two"),
        ("It went $10 → $8", "It went ten dollars to eight dollars"),
        ("They are at 54°S", "They are at fifty-four degrees South"),
        ("Fit a 12-in. main", "Fit a twelve inch main"),
        ('It measures 7" x 3" x 2"', "It measures seven inches by three inches by two inches"),
        ("| 用时 | 出发 |\n|---|---|\n| 短 | 08:15 |", "用时, 出发. 短, 八点十五分"),
        ("الساعة 9:30", "الساعة تسعة و ثلاثون دقيقة"),
        (
            'Sizes 20x16" and 24x20" ship',
            "Sizes twenty by sixteen inches and twenty-four by twenty inches ship",
        ),
        ("The Edmonton Sun, August 16", "The Edmonton Sun, August sixteenth"),
        ("Our 9-May-2006 meeting", "Our ninth of May two thousand six meeting"),
        ("A 9−input switch", "A nine-input switch"),
        ("Three wins (1986-88)", "Three wins 'nineteen eighty six to eighty-eight'"),
        ("The Murder Case (1933)", "The Murder Case 'nineteen thirty three'"),
        ("Q4 2023 or Sagittarius A*", "Q four, twenty twenty three or Sagittarius A star"),
        ("It is 3 × 10^8 m/s", "It is three times ten to the power of eight meters per second"),
        ("So A = [[1, 2], [3, 4]]", "So A equals 'one, two', 'three, four'"),
        ("见启示录13:11", "见启示录十三章十一节"),
        ("贷款15，001到19，999元", "贷款一万五千零一到一万九千九百九十九元"),
        ("和平救援-2021演习", "和平救援二零二一演习"),
        ("曾在2011、2012及2015年夺冠", "曾在二零一一,二零一二及二零一五年夺冠"),
        ("排序为小明>小王", "排序为小明大于小王"),
        ("利息 = 余额 *（利率/ 12）*（12 / 1）", "利息等于余额乘,利率除以十二,乘,十二除以一"),
        ("每天跑2英里（Vardi，2009）", "每天跑两英里'Vardi,二零零九'"),
        ("Its type is a -> b", "Its type is a to b"),
        ("所以S∉S", "所以S不属于S"),
        (r"好的。\n\n再见", "好的. 再见"),
        ("That century saw 20-30 wars", "That century saw twenty to thirty wars"),
    ],
)
def test_a_mark_is_read_by_its_neighbours(typed, spoken):
    assert said(typed) == spoken
