"""Tells a program's notation, whose marks are read by their names, from prose and arithmetic."""

import re

# These show a regular expression: an escape, a class, a group's modifier or a repeat.
PATTERN_SIGN = r"""(?:
      \\ [dwsDWS] (?![a-z]) | \[ \^? [^\]\s]{0,20}? (?: a-[fz] | A-[FZ] | 0-9 ) | \[\^[^\w]
    | \( \? [:!=<] | (?<![\w.]) \. [*+] (?=\S) | \d \[\d-\d\]
)"""
# A bare dash is more often a bullet or a pause, so an option needs more to show it than code does.
OPTION = r"""(?<![!\#-&)-~]) (?:
      --? [A-Za-z] [a-z-]{0,40}+ (?= [ ]? (?: (?:option|flag|switch)\b | 选项 | 参数 ) )
    | -- [a-z]{2,20}+ (?: (?:-[a-z]{2,20}+){1,5} | (?=[ ]?[\u4e00-\u9fff]) )
    | - [a-z]{2,20}+ (?:-[a-z]{2,20}+){1,5} (?=[ ]?[\u4e00-\u9fff])
)"""
# In prose, notation is a regular expression, a quoted or bracketed mark, a shift or an option.
BARE_NOTATION = rf"""(?:
      (?<![!-~]) (?= [!-~]{{0,100}}? {PATTERN_SIGN} ) [!-~]{{1,200}} (?<![.,:;])
    | (?: (?<=[“‘「]) | (?<=["']) (?<![\w.,!?].) ) [-*/\\^$\#_|~<>]{{1,3}} \d? (?<![-$\#~<>]\d) (?=[”’」"'])
    | (?<=[(（]) (?<![A-Za-z].) [*/\\^\#_|~] (?=[)）])
    | (?<=[a-z\d)][ ]) (?: << | >> ) (?=[ ][a-z\d("])
    | {OPTION}
)"""
CODE_NOTATION = re.compile(
    rf"""
      {PATTERN_SIGN} | \\(?![_*]) | \A[\^*] | \A[^A-Za-z0-9]+\Z  # That, an escape, a glob or a lone mark,
    | \$ (?: [A-Za-z_({{] | \d?\Z )                         # a shell's variable,
    | (?: \A | [a-z]{{2}}[ ] ) --?[A-Za-z] (?<!\A-.) | [a-z]{{3}}[ ]-\d  # a command's option,
    | \A [\w.~@-]* (?: \A | [A-Za-z]{{2}} ) / \S* \Z        # or a path.
    """,
    re.VERBOSE,
)
LONGEST_CODE = 200


def is_notation(code: str) -> bool:
    """Tells this of what stands between backticks. Other code, such as `n + 1`, is read as prose is."""
    is_plain = code.isascii() and len(code) <= LONGEST_CODE and bool(code.strip())
    return is_plain and "://" not in code and bool(CODE_NOTATION.search(code))
