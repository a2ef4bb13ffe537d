"""What the normaliser turns each code point into."""

import re
import unicodedata
from functools import cache

import numpy as np
from opencc import OpenCC

from ..models.normaliser import CODE_POINTS

# Longer compatibility forms (one Arabic ligature is 18 letters) would let a short comment grow without reason.
LONGEST_EXPANSION = 4
_BLANK_LETTERS = "\u115f\u1160\u3164\uffa0\u2800"  # Hangul fillers and the empty Braille cell draw nothing
_ENCLOSED = re.compile(r".*(?:CIRCLED|SQUARED|PARENTHESIZED|REGIONAL|SMALL CAPITAL).* (?:LETTER|CAPITAL) ([A-Z])")


def _is_everyday_simplified(character: str) -> bool:
    """In GB 2312's first level. OpenCC converts a few of these, which are right as they are: the 乾 of 乾隆."""
    return b"\xb0" <= character.encode("gb2312", "ignore") < b"\xd8"


def _step(character: str, simplify: OpenCC) -> str:
    category = unicodedata.category(character)
    if category == "Cs":
        return "\ufffd"
    if character.isspace():
        return " "
    if category in ("Cc", "Cf", "Mn", "Me") or character in _BLANK_LETTERS:
        return ""
    if "\U0001f3fb" <= character <= "\U0001f3ff":  # skin tones
        return ""
    name = unicodedata.name(character, "")
    if "GREEK" not in name and "CYRILLIC" not in name and (letter := _ENCLOSED.fullmatch(name)):
        return letter[1].lower()
    if category == "No" and (digit := unicodedata.digit(character, None)) is not None:
        return str(digit)
    compatible = unicodedata.normalize("NFKC", character).lower()
    if compatible != character:
        return compatible if len(compatible) <= LONGEST_EXPANSION else character
    if name.startswith("CJK UNIFIED") and not _is_everyday_simplified(character):
        return simplify.convert(character)
    return character


@cache
def folds() -> dict[int, str]:
    """The code points that change, as `str.translate` takes them. Folding twice changes nothing more."""
    simplify = OpenCC("t2s")
    assigned = (chr(code) for code in range(CODE_POINTS) if unicodedata.category(chr(code)) not in ("Cn", "Co"))
    steps = {ord(character): new for character in assigned if (new := _step(character, simplify)) != character}
    # Unassigned, but reserved as invisible.
    steps |= dict.fromkeys([0x2065, *range(0xFFF0, 0xFFF9), *range(0xE0000, 0xE1000)], "")
    for _ in range(3):
        steps = {code: new.translate(steps) for code, new in steps.items()}
    return {code: new for code, new in steps.items() if new != chr(code)}


def fold_arrays(table: dict[int, str]) -> tuple[np.ndarray, np.ndarray]:
    """As an ensemble's tables hold them."""
    changed = sorted(table)
    return np.array(changed, np.int32), np.array([table[code] for code in changed]).view(np.int32).reshape(
        len(changed), -1
    )


def fold(text: str) -> str:
    return text.translate(folds())
