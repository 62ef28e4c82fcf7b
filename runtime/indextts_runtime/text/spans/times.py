"""Times of day, durations, ratios and scores, which all look like 3:2 or 10:30."""

import re

from ..lexicon import Lexicon
from .abbreviations import dot_if_last
from .dates import FullDate, MonthAndDay, NamedDate, read_year
from .number_words import number_pattern, read_number, spell
from .span import END, Numeric, Span, SpanClass
from .units import has_unit

ARABIC_HALVES = {"ص": "a", "م": "p"}
# After a time of day, any capitalised word but these starts a sentence.
NEW_SENTENCE = re.compile(r" (?![A-Z][a-z]+day|Eastern|Central|Mountain|Pacific)[A-Z][a-z]")


class Score(SpanClass):
    """3-1 or 21:19, near a word of sport. In Chinese and Japanese, a pair that does not rise is one too."""

    pattern = rf"""
        (?P<a>0|[1-9]\d{{0,2}}) [ ]? (?P<mark>[-–—:]) [ ]? (?P<b>0|[1-9]\d{{0,2}}) {END} (?![-–]\d|[ ]:[ ]\d)
    """

    def fits(self, span: Span) -> bool:
        is_measured = has_unit(span) and not span.precedes_cue("score")
        if is_measured or span.is_in_arithmetic or span.follows_cue("threshold"):
            return False
        is_listed = span.joined_to(Score, by=r"[,，、(（ 和]{1,3}")
        if span["mark"] == ":" and re.fullmatch(r"(?:1?\d|2[0-4]):[0-5]\d", span[0]):
            is_after_cue = span.directly_follows_cue("score") or span.before.endswith("以")
            is_beside_cue = is_after_cue or span.precedes_cue("score")
            return (is_beside_cue or is_listed) and not span.directly_follows_cue("clock")
        if self._is_cricket(span):
            return True
        does_not_rise = (
            200 > int(span["a"]) >= int(span["b"]) and not span.lexicon.space and " " not in span[0]
        )
        return does_not_rise or is_listed or span.is_near_cue("score")

    def read(self, span: Span) -> str:
        first, second = (spell(int(span[side]), span.language) for side in "ab")
        link = span.lexicon["cricket" if self._is_cricket(span) else "score"]
        return span.lexicon.join(first, link, second)

    def _is_cricket(self, span: Span) -> bool:
        wickets = min(int(span["a"]), int(span["b"]))
        return span["mark"] != ":" and wickets <= 10 and span.is_near_cue("cricket")


class Verse(Numeric):
    """The 3:16 after the name of a book of scripture."""

    languages = ("en", "zh")
    pattern = rf"(?P<chapter>[1-9]\d{{0,2}}) : (?P<verse>[1-9]\d{{0,2}}) {END} (?![ ]?[AaPp]\.?[Mm])"

    def fits(self, span: Span) -> bool:
        return span.lexicon.ends_with(span.before.lower().rstrip(" 》"), "scripture")

    def read(self, span: Span) -> str:
        return span.lexicon["verse"].format(
            *(spell(int(number), span.language) for number in span.match.groups())
        )


class Duration(Numeric):
    """A runner's 2:05:30 or 1:43.27."""

    pattern = rf"""
        (?: (?P<hours>\d{{1,3}}) : )? (?P<minutes>\d\d?) : (?P<seconds>[0-5]\d)
        (?P<decimals>\.\d{{1,3}})? {END}
    """

    def fits(self, span: Span) -> bool:
        if span.joined_to(FullDate) and not span["decimals"].strip(".0"):
            return False
        is_past_midnight = int(span["hours"] or 0) > 23 or re.fullmatch(r"(?:2[5-9]|[3-9]\d):0\d", span[0])
        is_no_clock = span["decimals"] or (is_past_midnight and (span["hours"] or span.language != "ja"))
        # A cue in the sentence before, or in a table's heading, may be about another number.
        sentence = re.split(r"[\n。]|\. ", span.before[-16:].lower())[-1]
        has_cue = span.lexicon.contains(sentence, "duration") or span.precedes_cue("duration")
        # A script's [0:46-1:00] is a place in a recording.
        is_timestamp = (
            span.follows_pattern(r"\[(?:\d:\d\d ?[-–] ?)?") and span[0][1] == ":" and not span.lexicon.space
        )
        return bool(is_no_clock or has_cue or is_timestamp or (span.after.startswith("的成绩")))

    def read(self, span: Span) -> str:
        lexicon = span.lexicon
        numbers = [str(int(span[part])) for part in ("hours", "minutes", "seconds") if span[part]]
        numbers[-1] += span["decimals"]
        if span.language == "en":
            units = ("h", "min", "sec")[-len(numbers) :]
            return span.read_text(" ".join(f"{n} {unit}" for n, unit in zip(numbers, units, strict=True)))
        return span.read_text(lexicon["duration" if span["hours"] else "short duration"].format(*numbers))


class CompactDuration(Numeric):
    """1h 45m or 3m20s, where the m does not mean metres."""

    pattern = r"""
        (?: (?P<h>\d{1,3}) [ ]? h (?:rs?)? [ ]? )? (?P<min>\d\d?) (?: m | min )
        (?: [ ]? (?P<sec>\d\d?) s )? (?![A-Za-z\d])
    """

    def fits(self, span: Span) -> bool:
        return bool(span["h"] or span["sec"])

    def read(self, span: Span) -> str:
        parts = [f"{int(span[unit])} {unit}" for unit in ("h", "min", "sec") if span[unit]]
        return span.lexicon.join(*map(span.read_text, parts))


class Clock(Numeric):
    """18:30, 18:30:15, 5pm or 12.30 a.m., and in Spanish 10.30 h."""

    pattern = rf"""
        (?P<hour> [01]?\d | 2\d )
        (?: (?P<mark>[:.h]) (?P<minute>[0-5]\d) (?: : (?P<second>[0-5]\d) (?:\.0+)? )? )? {END}
        (?: [ ]? (?P<half>[AaPp]) (?: \.[ ]?[Mm]\b\.? | [Mm](?![A-Za-z]) | [ ]M\b | (?<=:\d\d[ap]) \b )
          | [ ] (?P<arabic_half>[صم]) (?![\u0621-\u064a])
          | (?P<hours> [ ]? (?:hrs?|hs?)\b )
        )?
    """

    def fits(self, span: Span) -> bool:
        hour = int(span["hour"])
        if span.follows_pattern("[A-SU-Za-z]") and not span.previous:
            return False
        if span["half"]:
            return hour <= 12 or bool(span["minute"])
        if span["mark"] == ":":
            return (hour <= 24 or span.language == "ja") and not self._is_ratio(span)
        if span.language == "es" and hour <= 24:
            has_cue = span["hours"] or span["mark"] == "h" or span.directly_follows_cue("clock")
            return bool((span["mark"] and has_cue) or (span["hours"] and span["hour"].startswith("0")))
        is_low_end = span.precedes_pattern(r" ?(?:[-–]|to) ?\d\d?(?:[.:]\d\d)? ?[ap]\.?m\b")
        return bool(span["mark"]) and hour <= 24 and (is_low_end or span.precedes_cue("after_clock"))

    def _is_ratio(self, span: Span) -> bool:
        if span["minute"].startswith("0"):
            return False
        is_near_cue = span.is_near_cue("ratio") or span.lexicon.contains(span.after[:5], "ratio_name")
        is_beside_cue = span.follows_cue("ratio", "ratio_name") or span.precedes_cue("ratio")
        return is_beside_cue or (span["hour"] == "1" and is_near_cue)

    def read(self, span: Span) -> str:
        lexicon, half = span.lexicon, span["half"].lower() or ARABIC_HALVES.get(span["arabic_half"], "")
        hour, minute, second = (int(span[part] or 0) for part in ("hour", "minute", "second"))
        words = self._time(span, hour, minute, second)
        # Without a word between them, a year would run into the hour.
        lead = lexicon["at time"] if lexicon.space and self._follows_a_date(span) else ""
        if not half or hour > 12:
            return lead + words + dot_if_last(span)
        part = f"{half}m"
        if span.language == "es" and half == "p":
            part = "noon" if hour == 12 else "night" if hour >= 8 else "pm"
        ends_sentence = span[0].endswith(".") and NEW_SENTENCE.match(span.after)
        return lead + lexicon[part].format(words) + ("." if ends_sentence else dot_if_last(span))

    def _follows_a_date(self, span: Span) -> bool:
        return span.joined_to(FullDate, NamedDate, MonthAndDay, by=" ?") or span.follows_pattern(r", \d{4} ")

    def _time(self, span: Span, hour: int, minute: int, second: int) -> str:
        lexicon, language = span.lexicon, span.language
        written = f"{hour}:{minute:02}" + (f":{second:02}" if second else "")
        if language == "en" and not minute and not second and span["half"]:
            return spell(hour, "en")
        if not lexicon.space:
            marks = "点分秒" if language == "zh" else "時分秒"
            numbers = [hour, minute, second][: 3 if second else 2 if minute else 1]
            plain = "".join(f"{number}{mark}" for number, mark in zip(numbers, marks, strict=False))
            return (0 < hour < 24 and span.grammar(written)) or span.read_text(plain)
        has_cue = span.directly_follows_cue("time_of_day") or span.precedes_cue("time_of_day")
        if language == "en" and second and (span["half"] or has_cue or self._follows_a_date(span)):
            minutes = read_year(span["minute"], lexicon) if minute else "o'clock"
            clock = f"{spell(hour, 'en')} {minutes}"
            return f"{clock} and {span.read_text(f'{second} sec')}".replace("-", " ")
        if language == "en" and second:
            return span.read_text(f"{hour} h {minute} min and {second} sec").replace("-", " ")
        if language == "en":
            return (
                hour < 24 and span.grammar(written)
            ) or f"{spell(hour, 'en')} {read_number(written[-2:], lexicon)}"
        hours = read_number(str(hour), lexicon, " horas")
        if second:
            return span.read_text(lexicon["duration"].format(hour, minute, second))
        if not minute:
            return hours if span["half"] or span.after.startswith(" hora") else lexicon["hour"].format(hours)
        by_grammar = language == "es" and hour < 24 and span.grammar(written)
        return by_grammar or span.read_text(lexicon["clock"].format(hours, minute))


class Ratio(SpanClass):
    """16:9, 1 : 1.5 or 1:2:4."""

    def form(self, lexicon: Lexicon) -> str:
        return rf"{number_pattern(lexicon)} (?: [ ]?:[ ]? {number_pattern(lexicon)} ){{1,4}}"

    def fits(self, span: Span) -> bool:
        # A colon with a space on one side is mostly punctuation, and 10 : 30 may be a time.
        needs_cue = re.search(r"\d: | :\d|^\d\d : [0-5]\d$", span[0])
        has_cue = span.lexicon.contains(re.split(r"\. |[，。]", span.before.lower())[-1], "ratio")
        return (has_cue or not needs_cue) and not (span.follows_pattern("[A-Za-z]") or span.after[:1] == "号")

    def read(self, span: Span) -> str:
        terms = [read_number(term.strip(), span.lexicon) for term in span[0].split(":")]
        is_slice = span.follows_pattern(r"[a-z_][\[(]") and span.precedes_pattern(r"[\])]")  # items[1:4]
        return span.lexicon.spaced("to" if is_slice else "ratio").join(terms)
