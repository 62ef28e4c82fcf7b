"""An expression's signs are read by its whole shape, and alike in plain text and in LaTeX."""

import random
import re

import pytest

from tests.support.text import said

OPERATORS = {
    "2 x 3 boxes x $4 = $24": "two times three boxes times four dollars equals twenty-four dollars",
    "Area = length x width": "Area equals length times width",
    "Density = mass/volume": "Density equals mass divided by volume",
    "16 eggs-3 eggs = 13": "sixteen eggs minus three eggs equals thirteen",
    "3-5=-2": "three minus five equals minus two",
    "What is 10 - 3?": "What is ten minus three?",
    "So 50 - 18 is 32": "So fifty minus eighteen is thirty-two",
    "$50 - $18 is left": "fifty dollars minus eighteen dollars is left",
    "It is 12 / 4 or x/2": "It is twelve divided by four or x over two",
    "1/2 + 20/100 = 0.7": "one half plus twenty divided by one hundred equals zero point seven",
    "6 eggs/box * 2 = 12": "six eggs per box times two equals twelve",
    "30 km/h * 2 h = 60 km": "thirty kilometers per hour times two hours equals sixty kilometers",
    "4s + 16 = 2s + 32": "four s plus sixteen equals two s plus thirty-two",
    "|x - 3| = 5! + 1": "the absolute value of x minus three, equals five factorial plus one",
    "sqrt(x) = 2**8": "the square root of x equals two to the power of eight",
    "i -= n % 2": "i minus equals n mod two",
    r"So 2 \times 3": "So two times three",
}
NO_OPERATORS = {
    "1 cup = 200-250 g": "one cup equals two hundred to two hundred fifty grams",
    "Aged 18-25 (n = 40)": "Aged eighteen to twenty-five 'n equals forty'",
    "3 × 8-12 reps": "three times eight to twelve reps",
    "Ohm's law - V = IR": "Ohm's law, V equals IR",
    "Step 1 - 5 + 3 = 8 - easy": "Step one, five plus three equals eight, easy",
    "2 t-shirts + 1 = a 5-day sale": "two t-shirts plus one equals a five-day sale",
    "Find x in 2x = 6": "Find x in two x equals six",
    "date = 2024-01-05": "date equals January fifth, twenty twenty four",
    "Set PATH=/usr/bin": "Set PATH equals slash usr slash bin",
    "They won 3 - 1 in the x-y plane": "They won three to one in the x-y plane",
    "It is 5-6 W/m²": "It is five to six watts per square meter",
}


@pytest.mark.parametrize(("typed", "spoken"), (OPERATORS | NO_OPERATORS).items())
def test_the_shape_decides_what_a_sign_is(typed, spoken):
    assert said(typed, "en") == spoken


@pytest.mark.parametrize("lang", ["en", "zh", "ja", "es", "ar"])
@pytest.mark.parametrize(
    ("plain", "latex"),
    [
        ("2(x + 1)^2 = -8", r"2\left(x+1\right)^{2} = -8"),
        ("f(x) = 3x - 4 × 5", r"f(x)=3x-4 \times 5"),
        ("(9 - 3) / (5 - 2) ≥ 1", r"(9-3)/(5-2) \geq 1"),
        ("50% - 20% = 30%", r"50\% - 20\% = 30\%"),
        ("5 km - 3 km = 2", r"5\text{ km} - 3\text{ km} = 2"),
    ],
)
def test_plain_text_and_latex_are_read_alike(plain, latex, lang):
    assert said(plain, lang).replace(" ", "") == said(rf"\({latex}\)", lang).replace(" ", "")


@pytest.mark.parametrize(
    ("lang", "terms", "words"),
    [
        (
            "en",
            ["9", "$7.50", "5%", "4 kg", "6 red apples", "total cost", "y", "(8 + y)"],
            {"-": "minus", "*": "times", "/": "divided by|over", "+": "plus", "÷": "divided by"},
        ),
        (
            "zh",
            ["9", "7.5元", "5%", "4kg", "6个", "成本", "(8+3)"],
            {"-": "减", "*": "乘", "/": "除以", "+": "加"},
        ),
    ],
)
def test_no_operator_of_an_equation_is_dropped(lang, terms, words):
    draw = random.Random(0)
    for _ in range(150):
        signs = draw.choices(list(words), k=draw.randint(2, 4))
        typed = draw.choice(terms) + "".join(f" {sign} {draw.choice(terms)}" for sign in signs) + " = 12"
        expected = ".*".join(f"(?:{words[sign]})" for sign in re.findall("[-*/+÷]", typed))
        assert re.search(expected, said(typed, lang)), typed
