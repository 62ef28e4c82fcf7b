"""Language codes, and a guess at the language from the script."""

import re

# Whisper's codes. The order gives each its token and its row of the language embedding.
TOKEN_CODES = (  # noqa: SIM905
    "en zh de es ru ko fr ja pt tr pl ca nl ar sv it id hi fi vi he uk el ms cs ro da hu ta no th ur hr bg "
    "lt la mi ml cy sk te fa lv bn sr az sl kn et mk br eu is hy ne mn bs kk sq sw gl mr pa si km sn yo so "
    "af oc ka be tg sd gu am yi lo uz fo ht ps tk nn mt sa lb my bo tl mg as tt haw ln ha ba jw su"
).split()
# These have a row but no token. The last is also the row of any code that has none of its own.
ROW_CODES = [*TOKEN_CODES, "yue", "minnan", "wuyu", "dialect", "zh/en", "en/zh", "common"]

HAN = re.compile("[\u4e00-\u9fff]")
# In this order: Japanese has Han characters too.
SCRIPTS = {
    "ja": re.compile("[\u3041-\u3096\u30a1-\u30fa]"),
    "zh": HAN,
    "ar": re.compile("[\u0621-\u064a]"),
    "es": re.compile("[¿¡ñÑ]"),
}


def guess_language(text: str) -> str:
    return next((code for code, script in SCRIPTS.items() if script.search(text)), "en")
