"""A program's notation, and the other things that chat answers are full of."""

import pytest

from tests.support.text import prepare, said


@pytest.mark.parametrize(
    ("lang", "typed", "spoken"),
    [
        (
            "en",
            r"Use `\d+` or `^`, then run `head -1 a/b` with `--force`.",
            "Use backslash d plus or caret, then run head dash one a slash b with dash dash force.",
        ),
        (
            "en",
            r"The pattern [a-z]+\d matches, and so does 25[0-5].",
            "The pattern open bracket a dash z close bracket plus backslash d matches, and so does two "
            "five open bracket zero dash five close bracket.",
        ),
        (
            "en",
            'Type "*" or an underscore (_) after `n + 1`.',
            "Type 'star' or an underscore 'underscore' after n plus one.",
        ),
        (
            "zh",
            r"用“/”开头，`$1`是捕获组，模式^0+\s*可以匹配。",
            "用'斜杠'开头,美元符号 一是捕获组,模式脱字符 零 加 反斜杠 s 星号可以匹配.",
        ),
        ("zh", "用C#写GET /items，走HTTP/2。", "用C sharp 写GET 斜杠items,走HTTP斜杠二."),
        (
            "en",
            "If a !== b && c, then x << 2.",
            "If a is not equal to b and c, then x less than less than two.",
        ),
        (
            "en",
            "Take min(len(row) - 1, end_x - start_x).",
            "Take min'len'row' minus one, end x minus start x'.",
        ),
        ("en", "path = sys.argv[1]", "path equals sys dot argv'one'"),
        ("zh", "my_list[1:4]是切片", "my list'一到四'是切片"),
        (
            "en",
            "1101 in binary is 13, and 100 is not.",
            "one one zero one in binary is thirteen, and one hundred is not.",
        ),
        (
            "en",
            "The Skil 5280-01 runs Godot 3.x on 169.254.x.x",
            "The Skil fifty two eighty dash zero one runs Godot three point x on one six nine dot two "
            "five four dot x dot x",
        ),
        (
            "zh",
            "复制到/var/www/html目录，5元/kg/天",
            "复制到斜杠 var 斜杠 W W W 斜杠 html目录,五元每千克每天",
        ),
        ("en", "Open video.mp4 in Node.js", "Open video dot mp four in Node dot js"),
        ("zh", "编号pm_123456789", "编号pm 幺二三四五六七八九"),
    ],
)
def test_no_mark_of_a_program_is_lost(lang, typed, spoken):
    assert said(typed, lang) == spoken


def test_notation_is_shown_as_it_was_typed():
    (segment,) = prepare("2.5", r"Match `a*b\d[1]` here.", "en").segments
    assert segment.shown.text == r"Match a*b\d[1] here."


@pytest.mark.parametrize(
    ("lang", "typed", "spoken"),
    [
        ("en", "As shown [1]–[11], it works [3], [4].", "As shown, it works."),
        (
            "en",
            "So ∑ x = 5 and ||v|| = 1 as k → ∞.",
            "So the sum of x equals five and the absolute value of v, equals one as k approaches infinity.",
        ),
        ("en", r"It is \(R_* = 2\) and \(a \pmod{p}\).", "It is R star equals two and a mod p."),
        (
            "en",
            "Gravity (m/s²) times (4s + 3)",
            "Gravity 'meters per second squared' times 'four s plus three'",
        ),
        (
            "en",
            "a = 5 + (n-1)9, divided by N-1",
            "a equals five plus, n minus one, times nine, divided by N minus one",
        ),
        ("zh", "含量大于或等于20mg/100ml", "含量大于或等于二十毫克每一百毫升"),
        ("zh", "利润/（成本 -（折扣/100）*成本）= 31", "利润除以 成本减,折扣除以一百,乘成本,等于三十一"),
        ("zh", "当x=2时，电荷为+1", "当x等于二时,电荷为正一"),
        ("zh", "x=6000米x120分钟", "x等于六千米乘一百二十分钟"),
        ("zh", "条件∀x(M(x) → F(x))", "条件对任意x M x 推出 F x"),
        ("zh", "体积是64π cm³", "体积是六十四派 立方厘米"),
        (
            "zh",
            "见（Stone, 2021）和《1984》，EMNLP 2023。",
            "见'Stone, 二零二一'和'一九八四',EMNLP 二零二三.",
        ),
        (
            "zh",
            "李白（公元701-762年），1970s，2000-2010期间，1950-2000元",
            "李白'公元七零一到七六二年',一九七零年代,二零零零到二零一零期间,一千九百五十到两千元",
        ),
        (
            "zh",
            "月薪1980，尺寸1920x1080，共1950",
            "月薪一千九百八十,尺寸一千九百二十乘一千零八十,共一千九百五十",
        ),
        ("zh", "食品科技,2020,41(16)", "食品科技,二零二零,四十一'十六'"),
        ("zh", "安装office2019，支持1080p画质", "安装office二零一九,支持幺零八零p画质"),
        ("zh", "6.2地震风险", "六点二地震风险"),
        ("zh", "适合7-9-12岁儿童", "适合七到九到十二岁儿童"),
        ("zh", "售价¥100元，另付$850.00，合$20美元", "售价一百元,另付八百五十美元,合二十美元"),
        (
            "en",
            "Call 1-800-273-TALK (8255), ISBN 978-1593279288.",
            "Call one, eight zero zero, two seven three-TALK 'eight two five five', ISBN nine seven "
            "eight, one five nine three two seven nine two eight eight.",
        ),
        (
            "en",
            'Sizes 18", 20" (51-60s) for #winter fans',
            "Sizes eighteen inches, twenty inches 'fifty-one to sixty seconds' for hashtag winter fans",
        ),
        (
            "en",
            "A survey of 1709 schoolchildren",
            "A survey of one thousand seven hundred nine schoolchildren",
        ),
        ("en", "Profit is revenue - cost", "Profit is revenue minus cost"),
        ("en", "They cost $2 dollars each.", "They cost two dollars each."),
        ("zh", "学费为港币$14,520", "学费为港币一万四千五百二十"),
        ("en", "So v = (–ωy, 0) and m = π(X)", "So v equals minus omega y, zero and m equals pi of X"),
        ("zh", "这是“9/11”袭击，见加拉太书5:25", "这是'九一一'袭击,见加拉太书五章二十五节"),
        ("zh", "肌动蛋白-3，很重要", "肌动蛋白三,很重要"),
        ("zh", "解出n：n=2，周长=2(长+宽)", "解出n,n等于二,周长等于二乘,长加宽"),
        ("zh", "定义域是(-∞,+∞)", "定义域是'负无穷大,正无穷大'"),
        ("zh", "化为|1-x|/|x-1|。", "化为一减x的绝对值,除以x减一的绝对值."),
        ("en", "Price - cost of the item", "Price, cost of the item"),
    ],
)
def test_a_chat_answer_has_its_right_reading(lang, typed, spoken):
    assert said(typed, lang) == spoken
