"""How characters are pronounced, as toneless pinyin."""

import re
from functools import cache

import emoji
from pypinyin.contrib.tone_convert import to_normal
from pypinyin.pinyin_dict import pinyin_dict

from ..models import language
from .seed_data import emoji_readings

HAN = re.compile(f"[{language.HAN}]")
# Digits and signs that stand for the word that they are read as.
SIGNS = dict(zip("0123456789〇+×√", "零一二三四五六七八九零加叉对", strict=True))
_WITHOUT_VOWEL = {"n": "en", "ng": "en", "m": "mu", "hm": "hen", "hng": "heng", "ê": "ei"}
# Sounds that accents merge, or that a punster treats as close enough.
_NEAR_INITIALS = ("zh z j", "ch c q", "sh s x", "n l r", "f h", "g k", "b p", "d t")
_NEAR_FINALS = ("an ang a", "en eng e", "in ing i", "ian iang ie", "uan uang un", "ong eng iong", "ou ao o uo", "u v i")
_NEAR_FINALS += ("ai ei ui", "iu iao", "u ou", "ue ie v")


@cache
def readings() -> dict[str, list[str]]:
    """Each Han character's syllables, the usual one first."""
    toneless = cache(lambda syllable: _WITHOUT_VOWEL.get(plain := to_normal(syllable), plain))
    found = {chr(code): list(dict.fromkeys(map(toneless, spelt.split(",")))) for code, spelt in pinyin_dict.items()}
    found = {character: [s for s in spelt if re.fullmatch("[a-z]{1,6}", s)] for character, spelt in found.items()}
    return {character: spelt for character, spelt in found.items() if spelt}


@cache
def emoji_words() -> dict[str, str]:
    """The word that each emoji is read as: the seeds' choice, else its Chinese name in Unicode's CLDR."""
    emoji.config.load_language("zh")
    names = {key.rstrip("\ufe0f"): "".join(HAN.findall(data.get("zh", ""))) for key, data in emoji.EMOJI_DATA.items()}
    return {key: name for key, name in names.items() if len(key) == 1 and name} | emoji_readings()


def split_syllable(syllable: str) -> tuple[str, str]:
    final = syllable.lstrip("bcdfghjklmnpqrstwxyz")
    return syllable.removesuffix(final), final


@cache
def near_syllables(syllable: str) -> list[str]:
    """Spellings that differ in a close initial or a close final. Not all of them are syllables."""
    initial, final = split_syllable(syllable)
    initials = [other for group in map(str.split, _NEAR_INITIALS) if initial in group for other in group]
    finals = [other for group in map(str.split, _NEAR_FINALS) if final in group for other in group]
    return sorted(({other + final for other in initials} | {initial + other for other in finals}) - {syllable})
