"""Makes seeded replies, such as a language model writes, and cuts them into pieces at random."""

import re
from itertools import pairwise

ENGLISH = [
    "See No. 5 on Main Ave. today, Jan. 3.",
    'Dr. J. Vale paid $3.50, e.g. at example.org. He said "Go!"',
    "It is in the U.S. The rest is not.",
    "Mr. and Mrs. Green live at 12 Oak St. Then they moved.",
    "We leave at 10:30 a.m. Is that 1,000 km? No. It is 3.5.",
    'Hello there. <break time="2s"/> Are you well?',
    'Wait <break time="300ms"/> for it.',
    "This is **very. Important** indeed. So is _this one_.",
    "Read [the guide. Part 2](https://a.example/x_y.html) first.",
    "\n\n## Steps\n\n1. Mix it...\n2. Bake for 20 min.\n3. Serve\n\n",
    "\n\n- apples\n- 12 pears\n\n",
    "\n\n```python\nx = 1. \n\nprint(x)\n```\n\n",
    "\n\n| Name | Age |\n|---|---|\n| Ann. Lee | 30 |\n\n",
    "The area is $x^2 + 1$. Call `run. now` twice.",
    "That was in vol. II, pp. 12-14 [1]. Fine! Good 😀.",
    "\n\n---\n\n",
    "Now. \\frac{1}{2} is half. \\begin{align}x. Y\\end{align} Done. $ Yes.",
    "Look <!-- not. This --> here.",
]
# No word of these that is hidden may be spoken or shown, and each of them has "hush" in it.
HIDING = [
    "<think>Hush, it is 7. We say hush.</think> Hello.",
    "\n<thinking>\nHush one.\n\n```\nhush = 1\n\n- Hush two. <break time='3s'/>\n</thinking>\n\n",
    "So <reasoning>hush. Hush **now.</reasoning> it goes on.",
    "<think>Hush <think>hush. Hush.</think> hush again. Hush.</think> Then 4 more.",
    "<!-- Hush.\n\nHush 12. --> Next.",
    "Ask [them. Or us](https://hush.example/a_(b)?hush=1 'Hush. Hush') now.",
    "![A fox. It runs](hush.png) is here.",
    '<img src="hush.png" alt="An owl"> hoots. <a href="/hush">Go. On</a> then.',
    "<script>hush('a. B');</script><style>\np { hush: 1 }\n</style> Styled.",
    '<div hidden>Hush. <div>Hush.</div> Hush.</div> <span style="display: none">Hush. Hush.</span> Seen.',
    "Cats purr.[^hush] Dogs do not.",
    "See [the map][hush]. It is new.\n\n[hush]: https://hush.example\n\n",
    "\n\n| A | B |\n|---|---|\n| 1. One | [two](/hush) | [three](/hush) |\n|4|kg|\n\n",
    "Type `<think>` first. Then the <style> tag. Done.",
    '<sub alias="the club">FC. X</sub> won <say-as interpret-as="digits">12</say-as>. Yes.',
]
DIRECTED = [
    '<voice name="Ann">Hello there. I paid $5.</voice>',
    '\n<voice name="Bob">\n  <s>Morning</s><s>you <emotion name="sad">poor</emotion> thing</s>\n</voice>\n',
    'He said, “<voice name="Bob"><prosody rate="slow">Go. Now</prosody></voice>!” and left.',
    '<mstts:express-as style="angry" styledegree="2">Leave! It is 3.5 km.</mstts:express-as>',
    '<voice name="Li">你好。我有5个。</voice> <voice name="Ann">I have 6.</voice>',
    '<emotion name="happy">Fine. <think>Hush. </emotion> Hush.</think> Still fine.</emotion>',
    'Type `<voice name="Ann">` first. Then go on.',
    '<prosody volume="soft">Wait <break time="300ms"/> for it.</prosody>',
    "Nobody directs this.",
]
CHINESE = [
    "他有多少？100。",
    "好的，3.5元。",
    "“走吧！”她说。",
    "2026年1月3日见。",
    "This is the 2nd one here. ",
    "<think>hush。hush 5。</think>好。",
    "\n\n1. 苹果\n2. 5个梨\n\n",
]
SPANISH = ["El Sr. Gil tiene 21 años.", "¿Cuánto es? 1.000 €.", "Vive en la Av. Mayor, núm. 3. ¡Qué bien!"]
# Each starts so that its language shows, since no stream can know a language that only comes later.
STARTS = [
    ("Here is what I have. ", ENGLISH, " "),
    ("Sure. ", ENGLISH + HIDING, " "),
    ("<think>先想想。Hush.</think>Here you are. ", HIDING, " "),
    ("100。", CHINESE, ""),
    ("Hola, buenos días. ", SPANISH, " "),
]


def reply(draw):
    start, sentences, space = draw.choice(STARTS)
    return start + (CHINESE[0] if sentences is CHINESE else "") + space.join(draw.choices(sentences, k=3))


def pieces(text, draw):
    count = draw.choice([len(text) - 1, len(text) // 4, 3])
    cuts = sorted(draw.sample(range(1, len(text)), min(count, len(text) - 1)))
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def words(spoken):
    return re.findall(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", " ".join(spoken))


def directed_words(turns):
    """Takes each spoken text with its direction, and gives each word with its own."""
    return [(word, direction) for spoken, direction in turns for word in words([spoken])]
