"""What is said for each kind of written form."""

import re

import pytest

from indextts_runtime.errors import InvalidInput
from testkit.paths import CHECKOUT
from tests.support.text import said

ENGLISH = {
    "Take OH-, NO3- and Cl⁻ ions": "Take OH minus, NO three minus and Cl minus ions",
    "Ca²⁺ binds SO₄²⁻ well": "Ca two plus binds SO four two minus well",
    "OH- and SH-rich, so AB^2+ BC^2": "OH- and SH-rich, so AB squared plus BC squared",
    "1,999 boxes in 1999": "one thousand nine hundred ninety-nine boxes in nineteen ninety nine",
    "1500 people": "one thousand five hundred people",
    "100,000,000,000 or 10 000": "one hundred billion or ten thousand",
    "-5, .5, 3.10 and 007": "minus five, point five, three point one zero and zero zero seven",
    "the 21st and 1,000th": "the twenty-first and one thousandth",
    "3/4 of 1½": "three quarters of one and a half",
    "the 1990s, in her 20s": "the nineteen nineties, in her twenties",
    "1990-1995, 3~5 days, ~7": "nineteen ninety to nineteen ninety five, three to five days, about seven",
    "At 5pm. Then 9:05 A.M. or 18:00": "At five P M. Then nine o five A M or eighteen o'clock",
    "25/12/2027 or Jan. 5": "December twenty-fifth, twenty twenty seven or January fifth",
    "On the 4th of March, 2 may go": "On the fourth of March, two may go",
    "$1, $0.99, £1.01, $5k": "one dollar, ninety-nine cents, one pound and one penny, five thousand dollars",
    "$5-$10, 21 € or ₹50": "five dollars to ten dollars, twenty-one euros or fifty Indian rupees",
    "1 kg, 5 m, 2 m², -3°C": "one kilogram, five meters, two square meters, minus three degrees Celsius",
    "5 in a box, 50% at 60 mph": "five in a box, fifty percent at sixty miles per hour",
    "O2, E1, GPT-5 and v1.2.3": "O two, E one, GPT-five and v one dot two dot three",
    "$5/month, $3/kg, 50/50": "five dollars per month, three dollars per kilogram, fifty slash fifty",
    "12.30pm or 5:00 p.m. Bring 10 - 20": "twelve thirty P M or five P M. Bring ten to twenty",
    "On Monday Dr. Lee left 12 Oak Dr. Ann": "On Monday Doctor Lee left twelve Oak Drive Ann",
    "Call 555-0100.": "Call five five five, zero one zero zero.",
    "+44 20 7946 0958": "plus four four, two zero, seven nine four six, zero nine five eight",
    "7 - 2 = 5": "seven minus two equals five",
    "2*3 >= 10^2": "two times three is at least ten to the power of two",
    "a < b | c > d": "a less than b, c greater than d",
    "R&D in C++ or C#, #1": "R and D in C plus plus or C sharp, number one",
    "Go to www.a-b.io/x_1.": "Go to W W W dot a dash b dot I O slash x underscore one.",
    "(jo.b+7@mail.example.org)": "'jo dot b plus seven at mail dot example dot org'",
    "Mr. J. K. Lee of St. Louis, No. 5": "Mister J K Lee of Saint Louis, number five",
    "On Oak Dr. we left, e.g. here, etc. So": "On Oak Drive we left, for example here, et cetera. So",
    "The U.S. Army left the U.K. It rained.": "The U S Army left the U K. It rained.",
    "He's gone and that's James's": "He's gone and that's James's",
    "Wait... what -- no — yes?!?!": "Wait… what, no, yes?!?!",
    "Flag🇯🇵and 1️⃣ thumb👍🏽™": "Flag and one thumb",
    "ﬁne 𝐛𝐨𝐥𝐝 ＡＢ\u202ec\u2060d cafe\u0301": "fine bold ABcd café",
    "> *One* `two` ~~three~~ __four__\n\n1. Five\n2) Six": "One two three four. one, Five. two, Six",
    "| A | B |\n|---|:-:|\n| 1 | 2 |": "A, B. one, two",
    "```python\nrun\n```\n![A cat](cat_(1).png) <b>sat</b> &amp; slept": "run. A cat sat and slept",
    "# Title\nlower text\nWrapped:\nNext": "Title. lower text. Wrapped, Next",
    "This line is long enough to have been wrapped by a margin near\nLondon.": "This line is long enough to "
    "have been wrapped by a margin near London.",
    "A <minute|M AY0 . N UW1 T> 2": "A M AY0 . N UW1 T two",
    "The word 你好 has 2 parts. 我有3个。": "The word 你好 has two parts. 我有三个.",
}
CHINESE = {
    "2个人在2月2日得了第2名": "两个人在二月二日得了第二名",
    "12345人，1,000,000元，20050": "一万二千三百四十五人,一百万元,两万零五十",
    "3月4日-5日，2024-2025学年": "三月四日到五日,二零二四到二零二五学年",
    "验证码是482913，5元/斤": "验证码是四八二九幺三,五元每斤",
    "100，200": "一百,二百",
    "共 5 个，１２个": "共五个,十二个",
    "1998-2002年，2027/03/04": "一九九八到二零零二年,二零二七年三月四日",
    "9:00-11:30，2点，比分3:2": "九点到十一点三十分,两点,比分三比二",
    "3-5%，10%~20%": "百分之三到百分之五,百分之十到百分之二十",
    "€5，￥2万，$1.5亿": "五欧元,两万元,一点五亿美元",
    "2kg，100mL，3m²，5G": "两千克,一百毫升,三平方米,五G",
    "手机13812345678，拨打110": "手机幺三八幺二三四五六七八,拨打幺幺零",
    "GPT-5和A4纸，v1.2.3": "GPT-五和A四纸,v一点二点三",
    "访问example.cn/a": "访问example 点 C N 斜杠 a",
    "克里斯托弗·诺兰拍了3部": "克里斯托弗-诺兰拍了三部",
    "CO2和SO2，Ca2+和Na2SO4": "CO二和SO二,Ca二加和Na二SO四",
    "溶液中OH-和Fe³⁺的浓度": "溶液中OH负和Fe三加的浓度",
    "已知a1=2，黑方走e5": "已知a一等于二,黑方走e五",
    "我很e4": "我很 E4",
    "由Donald J. Trump (1946年生)": "由Donald J. Trump '一九四六年生'",
    "3. Chen, F., & Zhao, X. (2020)提出": "三, Chen, F. 和 Zhao, X. '二零二零'提出",
    "n的阶乘是n! = n x (n-1) x (n-2)": "n的阶乘是n的阶乘等于n乘, n减一,乘, n减二",
    "在<p>标记中显示": "在 p 标记中显示",
    "好，，，走。。。『书』——对": "好…走…'书',对",
    "頭髮乾淨，乾隆": "头发干净,乾隆",
    "ni3hao3，xuan4 lü4 A1": "NI3 HAO3, XVAN4 LV4 A1",
    "我有3个。I have 3 of them.": "我有三个.I have three of them.",
    "标题\n正文": "标题. 正文",
}
JAPANESE = {
    "3,000円と¥500": "三千円と五百円",
    "2027/3/4の10:30": "二千二十七年三月四日の十時三十分",
    "50%と1/2と-5℃": "五十パーセントと二分の一と摂氏マイナス五度",
    "3〜5日で100000000": "三から五日で一億",
    "03-1234-5678": "ゼロ三,一二三四,五六七八",
    "東京の時間": "東京の時間",
}
SPANISH = {
    "21 personas, 21 días, el 21": "veintiuna personas, veintiún días, el veintiuno",
    "En 2021 ganó 1 vez": "En dos mil veintiuno ganó una vez",
    "1.234,5 y 3.5": "mil doscientos treinta y cuatro coma cinco y tres punto cinco",
    "3,50 € o $2 millones": "tres euros con cincuenta o dos millones de dólares",
    "4/3/2027 a las 10:30 h": "cuatro de marzo de dos mil veintisiete a las diez y treinta",
    "3-5 días a -5 °C, 50 %": "tres a cinco días a menos cinco grados Celsius, cincuenta por ciento",
    "¿La Dra. Paz, 2.ª de EE. UU. y más?": "¿La doctora Paz, segunda de Estados Unidos y más?",
}
ARABIC = {
    "١٥ و1100 و10000": "خمسة عشر و ألف ومائة و عشرة آلاف",
    "٥٠٪ و ٣٫٥": "خمسون في المئة و ثلاثة فاصلة خمسة",
    "5 € و -5": "خمسة يورو و سالب خمسة",
}
TABLES = {"en": ENGLISH, "zh": CHINESE, "ja": JAPANESE, "es": SPANISH, "ar": ARABIC}


@pytest.mark.parametrize(("lang", "typed"), [(lang, typed) for lang in TABLES for typed in TABLES[lang]])
def test_written_forms(lang, typed):
    spoken = said(typed, lang)
    assert (spoken.replace(" ", "") if lang == "ja" else spoken) == TABLES[lang][typed]


def test_version_2_takes_pinyin_or_the_plain_word():
    assert said("<银行|yin2 hang2>的<去|qu4>和<2|T UW1>", version="2.0") == "YIN2 HANG2 的 QV4 和二"


@pytest.mark.parametrize("text", ["<b></b>", '<break time="1s"/>', "![](a.png)"])
def test_markup_alone_has_nothing_to_speak(text):
    with pytest.raises(InvalidInput, match="nothing to speak"):
        said(text)


def test_the_manuals_examples():
    manual = (CHECKOUT / "docs/use/text.md").read_text(encoding="utf-8")
    table = manual.partition("## What is rewritten")[2].partition("### Expressions")[0]
    examples = dict(re.findall(r"(?m)^\| [^|]+ \| `(.+)` \| (.+) \|$", table))
    assert len(examples) == 15
    assert {typed: said(typed) for typed in examples} == examples


def test_single_digits_in_a_row_get_no_pause_but_numbers_that_could_merge_do():
    assert said("Call number 5 8 2 0 now.") == "Call number five eight two zero now."
    assert said("They had 20 5 times.") == "They had twenty, five times."
