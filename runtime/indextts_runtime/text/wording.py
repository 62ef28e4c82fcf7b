"""Lists the words for signs and symbols in each language that is normalised."""

from dataclasses import dataclass

LANGUAGES = ("en", "zh", "ja", "es", "ar")
# Each entry has one word for each of `LANGUAGES`, in that order.
# fmt: off
WORDS = {
    # These are read in numbers. `{}` stands for the number.
    "point":   ("point", "点", "点", "punto", "فاصلة"),
    "comma":   ("point", "点", "点", "coma", "فاصلة"),
    "to":      ("to", "到", "から", "a", "إلى"),
    "minus":   ("minus", "减", "マイナス", "menos", "ناقص"),
    "over":    ("slash", "斜杠", "スラッシュ", "barra", "على"),
    "per":     ("per", "每", "毎", "por", "لكل"),
    "about":   ("about", "约", "約", "aproximadamente", "حوالي"),
    "number":  ("number", "", "ナンバー", "número", "رقم"),
    "-{}":     ("minus {}", "负{}", "マイナス{}", "menos {}", "سالب {}"),
    "{}%":     ("{} percent", "百分之{}", "{}パーセント", "{} por ciento", "{} في المئة"),
    "{}‰":     ("{} per mille", "千分之{}", "{}パーミル", "{} por mil", "{} في الألف"),
    "^{}":     (" to the power of {}", "的{}次方", "の{}乗", " elevado a {}", " أس {}"),
    # These are read anywhere.
    "&":       ("and", "和", "アンド", "y", "و"),
    "+":       ("plus", "加", "プラス", "más", "زائد"),
    "=":       ("equals", "等于", "イコール", "igual a", "يساوي"),
    "@":       ("at", "at", "アット", "arroba", "آت"),
    "%":       ("percent", "百分号", "パーセント", "por ciento", "في المئة"),
    "×":       ("times", "乘", "かける", "por", "ضرب"),
    "÷":       ("divided by", "除以", "割る", "entre", "على"),
    "±":       ("plus or minus", "正负", "プラスマイナス", "más o menos", "زائد أو ناقص"),
    "≈":       ("is about", "约等于", "約", "aproximadamente", "يساوي تقريبا"),
    "≠":       ("is not equal to", "不等于", "ノットイコール", "distinto de", "لا يساوي"),
    "≤":       ("is at most", "小于等于", "小なりイコール", "menor o igual que", "أصغر من أو يساوي"),
    "≥":       ("is at least", "大于等于", "大なりイコール", "mayor o igual que", "أكبر من أو يساوي"),
    "°":       ("degrees", "度", "度", "grados", "درجة"),
    "§":       ("section", "第", "セクション", "sección", "المادة"),
    # These are read between two terms.
    "<":       ("less than", "小于", "小なり", "menor que", "أصغر من"),
    ">":       ("greater than", "大于", "大なり", "mayor que", "أكبر من"),
    # These are read in web and e-mail addresses.
    ".":       ("dot", "点", "ドット", "punto", "نقطة"),
    "/":       ("slash", "斜杠", "スラッシュ", "barra", "شرطة مائلة"),
    ":":       ("colon", "冒号", "コロン", "dos puntos", "نقطتان"),
    "-":       ("dash", "杠", "ハイフン", "guion", "شرطة"),
    "_":       ("underscore", "下划线", "アンダーバー", "guion bajo", "شرطة سفلية"),
    "?":       ("question mark", "问号", "はてな", "interrogación", "علامة استفهام"),
    "#":       ("hash", "井号", "シャープ", "almohadilla", "مربع"),
    "~":       ("tilde", "波浪号", "チルダ", "virgulilla", "تلدة"),
}
# fmt: on


@dataclass(frozen=True)
class Wording:
    """Looks up `WORDS` in one language, and joins words as that language does, with or without spaces."""

    language: str

    @property
    def space(self) -> str:
        return "" if self.language in ("zh", "ja") else " "

    def __getitem__(self, key: str) -> str:
        return WORDS[key][LANGUAGES.index(self.language)]

    def join(self, *words: str) -> str:
        return self.space.join(filter(None, words))

    def spaced(self, key: str) -> str:
        """Returns a word with a space on each side, unless it is written in Chinese or Japanese."""
        space = " " if self[key].isascii() else self.space
        return space + self[key] + space
