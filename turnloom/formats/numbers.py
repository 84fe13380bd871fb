"""Numerals as people say them."""

import re

from num2words import num2words

NUMBER = re.compile(
    r"""
      (?P<phone>(?:\b1-)?(?:\(\d{3}\)-?|\b\d{3}[-.])?\b\d{3}[-.]\d{4}\b|\(\d{3}\))
    | (?P<hour>\b[012]?\d):(?P<minute>[0-5]\d)(?!\d)(?P<half>[ap]\.?m\b)?
    | \b(?P<numerator>[1-9])/(?P<denominator>[2-58])(?![\d/])
    | (?P<currency>[$€£¥])?
      (?P<amount>\d+(?:[.,]\d+)*|(?<![\w.])\.\d+)
      (?P<suffix>(?:st|nd|rd|th|'?s|k|[ap]\.?m|m|bn)\b|[$€£¥%¢])?
    """,
    re.VERBOSE,
)
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "€": ("euro", "euros", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "¥": ("yen", "yen", "sen", "sen"),
}
_SCALES = {"k": "thousand", "m": "million", "bn": "billion"}
_FRACTIONS = {"2": "half", "3": "third", "4": "quarter", "5": "fifth", "8": "eighth"}
_PERCENT = {
    "de": "prozent",
    "es": "por ciento",
    "fr": "pour cent",
    "it": "per cento",
    "nl": "procent",
    "pt": "por cento",
}
_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_MOST_DIGITS = 15


def say_number(match: re.Match[str], language: str) -> str:
    """A match of `NUMBER` in words, possibly with hyphens. A language that num2words lacks keeps its digits."""
    if language != "en":
        return _foreign(match[0], language)
    if match["phone"]:
        return " ".join(_phone_group(group) for group in re.findall(r"\d+", match[0]))
    if match["hour"]:
        return _time(int(match["hour"]), int(match["minute"]), match["half"])
    if match["numerator"]:
        count = int(match["numerator"])
        return f"{_cardinal(count)} {_FRACTIONS[match['denominator']]}{'s' * (count > 1)}".replace("halfs", "halves")
    amount, suffix = match["amount"], match["suffix"] or ""
    if currency := match["currency"] or (suffix if suffix in _CURRENCIES else None):
        return _money(amount, currency, _SCALES.get(suffix))
    return _with_suffix(amount, suffix)


def split_currency(word: str) -> tuple[str, str] | None:
    """The amount and the unit of "$5", or None for a word that is not a bare sum of money."""
    match = re.fullmatch(r"([$€£¥])(\d+(?:\.\d+)?)", word)
    return (match[2], _CURRENCIES[match[1]][1]) if match else None


def _with_suffix(amount: str, suffix: str) -> str:
    digits = amount.replace(",", "")
    if suffix in ("st", "nd", "rd", "th") and digits.isdecimal() and len(digits) <= _MOST_DIGITS:
        return num2words(int(digits), to="ordinal").replace(" and ", " ")
    if suffix in ("%", "¢"):
        return f"{_quantity(amount)} {'percent' if suffix == '%' else 'cents'}"
    said = _bare(amount)
    if suffix in ("s", "'s"):
        return re.sub("y$", "ie", said) + ("es" if said.endswith("x") else "s")
    return f"{said} {' '.join(suffix)}"


def _bare(amount: str) -> str:
    """A number with no unit, which may be a year or a string of digits."""
    if not amount.isdecimal():
        return _quantity(amount)
    if len(amount) == 4 and 1100 <= int(amount) < 2100:
        return num2words(int(amount), to="year").replace(" and ", " ")
    if (len(amount) > 1 and int(amount[0]) == 0) or (len(amount) > 4 and not amount.endswith("000")):
        return _digits(amount)
    return _quantity(amount)


def _quantity(amount: str) -> str:
    whole, *fractions = amount.split(".")
    groups = [whole.replace(",", "")] if re.fullmatch(_GROUPED % ",", whole) else whole.split(",")
    said = " ".join(_digits(group) if len(group) > _MOST_DIGITS else _cardinal(int(group)) for group in groups if group)
    return " point ".join([said, *map(_digits, fractions)])


def _money(amount: str, currency: str, scale: str | None) -> str:
    unit, units, cent, cents = _CURRENCIES[currency]
    whole, _, fraction = amount.partition(".")
    if scale or len(fraction) != 2 or not fraction.isdecimal():
        return f"{_quantity(amount)} {scale or ''} {unit if amount == '1' and not scale else units}"
    large = f"{_quantity(whole or '0')} {unit if whole == '1' else units}"
    if not int(fraction):
        return large
    small = f"{_cardinal(int(fraction))} {cent if int(fraction) == 1 else cents}"
    return f"{large} and {small}" if whole.strip("0") else small


def _time(hour: int, minute: int, half: str | None) -> str:
    if minute:
        minutes = f"{'oh' if minute < 10 else ''} {_cardinal(minute)}"
    else:
        minutes = "" if half else "o'clock" if 0 < hour <= 12 else "hundred"
    return f"{_cardinal(hour)} {minutes} {' '.join(half or '')}"


def _phone_group(digits: str) -> str:
    return "eight hundred" if digits == "800" else _digits(digits)


def _digits(digits: str) -> str:
    return " ".join(_cardinal(int(digit)) for digit in digits if digit.isdecimal())


def _cardinal(number: int) -> str:
    return num2words(number).replace(" and ", " ")


def _foreign(text: str, language: str) -> str:
    def say(match: re.Match[str]) -> str:
        digits = re.sub(r"\D", "", match[0])
        try:
            return f" {num2words(int(digits), lang=language)} " if len(digits) <= _MOST_DIGITS else digits
        except (NotImplementedError, OverflowError, KeyError):
            return digits

    said = re.sub(_GROUPED % "[.,]" + r"(?!\d)|\d+", say, text)
    return said.replace("%", f" {_PERCENT.get(language, '')}").lower()
