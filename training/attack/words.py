"""A text as a list of pieces that join to give it back. The pieces that hold a letter or a digit are its words."""

import logging
import re

import jieba

Words = list[str]


def cut_chinese(text: str) -> Words:
    jieba.setLogLevel(logging.WARNING)
    return jieba.lcut(text)


def cut_latin(text: str) -> Words:
    return re.findall(r"\w+|\W+", text)


def word_places(words: Words) -> list[int]:
    return [i for i, word in enumerate(words) if any(map(str.isalnum, word))]


def replaced(words: Words, place: int, written: str) -> str:
    return "".join([*words[:place], written, *words[place + 1 :]])
