"""Numbers that name something, and marks that belong to a unit or a name and are no operator."""

import logging
from unittest import mock

import pytest

from tests.support.text import said


@pytest.mark.parametrize(
    ("lang", "typed", "spoken"),
    [
        ("zh", "表 2 列出段落2位置，另发表2篇，有问题2个。", "表二列出段落二位置,另发表两篇,有问题两个."),
        ("zh", "因为2本身是偶数，所以买2包，加2大勺。", "因为二本身是偶数,所以买两包,加两大勺."),
        ("zh", "到了2世纪，返回-2时停止。", "到了二世纪,返回负二时停止."),
        ("zh", "见GB/T 1.1—2020，内存8GB 256GB。", "见GB T 一点一杠二零二零,内存八G B 二百五十六G B."),
        ("zh", "即GB 18030 一 2000,2005 年改过。", "即GB 幺八零三零杠二零零零,二零零五年改过."),
        ("zh", "-2000 年建成，已有 2000 年的历史。", "二零零零年建成,已有两千年的历史."),
        ("zh", "别用密码，如“123456”。", "别用密码,如'幺二三四五六'."),
        ("zh", "我在用925-25。", "我在用九二五杠二十五."),
        (
            "en",
            "Call the police on 101, or try texting 988.",
            "Call the police on one zero one, or try texting nine eight eight.",
        ),
        ("en", "They call on 250 volunteers.", "They call on two hundred fifty volunteers."),
        ("en", "It costs 2070 yuan.", "It costs two thousand seventy yuan."),
        ("en", "Pay 2010-2050 euros.", "Pay two thousand ten to two thousand fifty euros."),
        ("en", "China's 2015 yuan reform", "China's twenty fifteen yuan reform"),
        ("en", "It is less in 2020 dollars.", "It is less in twenty twenty dollars."),
        ("tr", "3. kat boş.", "üçüncü kat boş."),
        ("tr", "1. elma\n2. armut", "bir, elma. iki, armut"),
    ],
)
def test_a_number_that_names_is_no_amount(lang, typed, spoken):
    assert said(typed, lang) == spoken


@pytest.mark.parametrize(
    ("lang", "typed", "spoken"),
    [
        ("zh", "红细胞5.2×10¹²/L。", "红细胞五点二乘十的十二次方每升."),
        ("zh", "范围为100-300×109/L。", "范围为一百到三百乘十的九次方每升."),
        ("en", "It was 4.5 × 10^9/L.", "It was four point five times ten to the power of nine per liter."),
        ("zh", "东经113°41′20″，高176CM。", "东经一百一十三度四十一分二十秒,高一百七十六厘米."),
        ("zh", "涨幅：+0.95%，转速2k~3k。", "涨幅,正百分之零点九五,转速二k到三k."),
        ("zh", "屏幕为1920 X 1080。", "屏幕为一千九百二十 乘 一千零八十."),
        (
            "en",
            "So 1 dollar - 85 cents = 15 cents.",
            "So one dollar minus eighty-five cents equals fifteen cents.",
        ),
        ("en", "Take (each score - mean)^2", "Take each score minus mean, squared"),
        ("en", "Give it in m/s, or put N/A.", "Give it in meters per second, or put N A."),
        ("en", r"It is 5 +/- 2, or 6 +\- 1.", "It is five plus or minus two, or six plus or minus one."),
        ("en", "Use `s[-i-1]`", "Use s minus i minus one"),
        ("en", "The negative (-) pole", "The negative ' minus ' pole"),
        ("zh", "读取php://input的数据", "读取php 冒号 斜杠 斜杠 input的数据"),
        ("en", "See t.me/jo_b", "See t dot me slash jo underscore b"),
        ("en", "Open data/train/ and GET /Users.", "Open data slash train slash and GET slash Users."),
        ("zh", "-fno-inline 可以关闭它。", "杠 fno 杠 inline 可以关闭它."),
        ("en", "Pass the -v flag or --dry-run.", "Pass the dash v flag or dash dash dry dash run."),
        ("en", "I waited --and waited.", "I waited, and waited."),
        ("zh", "<词1>机器人</词1>", "词一 机器人 词一"),
        ("zh", "谢谢(*≧ω≦)", "谢谢"),
    ],
)
def test_a_mark_is_read_as_part_of_what_it_belongs_to(lang, typed, spoken):
    assert said(typed, lang) == spoken


def test_a_formula_stays_out_of_the_log():
    with mock.patch.object(logging.Logger, "handle") as handle:
        assert said(r"Take $\bra{0}$", "en") == "Take bra zero"
    assert not [call for call in handle.call_args_list if call.args[0].name.startswith("pylatexenc")]
