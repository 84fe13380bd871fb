"""Written words and their spoken forms: lower case, no punctuation or tags, one spelling per filler."""

import re
import unicodedata
from collections.abc import Sequence

from turnloom.formats.numbers import NUMBER, say_number, split_currency

_TAG = re.compile(r"\[[^\[\]]*\]")
_MARKS = str.maketrans(
    dict.fromkeys("‘’ʼ`´", "'")
    | dict.fromkeys("‐‑", "-")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
    | {"⁄": "/", "İ": "i"}
)
_SYMBOLS = {"&": "and", "%": "percent", "+": "plus", "@": "at", "=": "equals", "°": "degrees"}
_SCALES = {"hundred", "thousand", "million", "billion", "trillion"}
_FILLERS = {
    "mhm": r"m+-?h+m+|u+m+-?h+u*m+|m+-hu+m+|uh-hu?m+|h+m+-h+m+",
    "uh-huh": r"(u+h*|ah|unh|um)-?hu+h+",
    "uh-uh": r"(u+h+|huh|unh|nuh)-(uh+|unh)",
    "mm-mm": r"m{2,}-m{2,}|hm+-m{2,}|hum-um",
    "uh-oh": r"uh-?oh",
    "uh": r"u+h+|er",
    "um": r"u+h*m+|erm+",
    "hmm": r"h+m+",
    "mm": r"m{2,}",
    "oh": r"oh+",
    "ah": r"a+h+",
    "okay": r"ok|o\.k|okay+",
}
_FILLER = re.compile("|".join(f"(?P<f{i}>{pattern})" for i, pattern in enumerate(_FILLERS.values())))
_ABBREVIATIONS = {
    "mr": "mister",
    "mrs": "missus",
    "dr": "doctor",
    "jr": "junior",
    "sr": "senior",
    "mt": "mount",
    "blvd": "boulevard",
    "rd": "road",
    "dept": "department",
    "etc": "et cetera",
    "vs": "versus",
}
_ALSO_WORDS = {"prof": "professor", "ave": "avenue", "gov": "governor", "approx": "approximately"}
"""Abbreviations only before a full stop."""
_RANGE = re.compile(r"(?<=\d)–(?=[$€£]?\d)")
_BREAK = re.compile(r"--+|[—–]|\.{2,}|,(?!\d)")
_NEGATIVE = re.compile(r"(?<![\w-])[-−](?=[$€£]?\d)")
_POSSESSIVE_LETTER = re.compile(r"\.(?='s\b)")
_DOMAIN_DOT = re.compile(r"(?<=\w)\.(?=(com|org|net|edu|gov)\b)|(?<=\bwww)\.")


def split_words(text: str) -> list[str]:
    """The written words of a line. Bracketed tags and bare punctuation are dropped."""
    return [piece for piece in _TAG.sub(" ", text).split() if any(c.isalnum() or c in _SYMBOLS for c in piece)]


def spoken_forms(words: Sequence[str], language: str = "en") -> list[str]:
    """What was said for each written word. A form can hold spaces, and is never empty.

    Fillers, abbreviations and symbols are rewritten for English only: "um" and "er" are words in German.
    """
    plain = [unicodedata.normalize("NFKC", word.translate(_MARKS)).translate(_MARKS) for word in words]
    if language != "en":
        forms = [_without_punctuation(_say_numbers(word.lower(), language)) for word in plain]
    else:
        _move_currencies(plain)
        before, after = ["", *plain], [*plain[1:], ""]
        forms = [_english(*context) for context in zip(plain, before, after, strict=False)]
    return [form or _name_of(word) for form, word in zip(forms, words, strict=True)]


def _move_currencies(words: list[str]) -> None:
    """Put a currency where it is said: "$5 million" is "5", "million dollars"."""
    for i in range(len(words) - 1):
        if _without_punctuation(words[i + 1].lower()) in _SCALES and (money := split_currency(words[i])):
            words[i], words[i + 1] = money[0], f"{words[i + 1]} {money[1]}"


def _english(word: str, before: str, after: str) -> str:
    """Dashes, dots and commas can join words with no space between them."""
    parts = _BREAK.split(_RANGE.sub("—to—", word))
    return " ".join(filter(None, (_english_part(part, before, after) for part in parts)))


def _english_part(word: str, before: str, after: str) -> str:
    core = re.sub(r"^\W+|\W+$", "", word)
    lower = core.lower()
    cut_off = word.endswith("-")
    if core == "ER" or (lower == "mm" and before[-1:].isdigit()):
        return " ".join(lower)
    if (filler := _FILLER.fullmatch(lower)) and not (cut_off and lower in ("er", "ok")):
        return list(_FILLERS)[int(str(filler.lastgroup)[1:])]
    if not cut_off and (expansion := _expand(lower, word, before, after)):
        return expansion
    text = _NEGATIVE.sub(" minus ", word.lower())
    text = _DOMAIN_DOT.sub(" dot ", _POSSESSIVE_LETTER.sub("", text))
    text = _say_numbers(re.sub(r"#(?=\d)", " number ", text), "en")
    return _without_punctuation("".join(f" {_SYMBOLS[c]} " if c in _SYMBOLS else c for c in text))


def _expand(lower: str, word: str, before: str, after: str) -> str | None:
    """An abbreviation in full. "Dr." and "St." are titles before a name, and streets after one."""
    after_name = before[:1].isupper() and before[-1:].isalpha()
    street = not after[:1].isupper() and (after_name or before[:1].isdigit())
    if lower == "st" and word.lower() != word:
        return "street" if street else "saint"
    if lower == "dr" and street:
        return "drive"
    if lower in ("am", "pm") and (lower == "pm" or before[-1:].isdigit()):
        return " ".join(lower)
    if lower == "no" and word.endswith(".") and word[:1] == "N" and after.isdigit() and before[-1:].isalpha():
        return "number"
    return _ABBREVIATIONS.get(lower) or (_ALSO_WORDS.get(lower) if word.endswith(".") else None)


def _say_numbers(text: str, language: str) -> str:
    return NUMBER.sub(lambda match: f" {say_number(match, language)} ", text)


def _without_punctuation(text: str) -> str:
    """Letters, their accents and digits, with the apostrophes that stand inside a word."""
    kept = "".join(c if c in "'\u200c\u200d" or unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return " ".join(filter(None, (piece.strip("'") for piece in kept.split())))


def _name_of(word: str) -> str:
    """A spoken form for a word that has no letters."""
    symbol = next((c for c in word if c in _SYMBOLS), word[:1] or " ")
    return _without_punctuation(unicodedata.name(symbol, "unknown").lower())
