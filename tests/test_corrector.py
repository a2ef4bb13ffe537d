"""The Chinese corrector: its tables, and what the shipped one restores."""

from dataclasses import replace
from random import Random

import pytest
import torch
from textshield.models.networks.corrector import LEVELS, Corrector, CorrectorShape
from textshield.models.networks.encoder import pair_bucket
from textshield.models.normaliser import CHARACTER, GLYPH, PINYIN
from textshield.training import corrector_tables
from textshield.training.materials import Materials
from tiny_data import tiny_data  # noqa: F401

SPLITS = "贱贝戋 钱金戋 财贝才 贩贝反 铜金同 银金艮 妈女马 好女子"


@pytest.fixture(scope="module")
def filled(tiny_data, reference):  # noqa: F811
    normaliser = reference.readers["zh"].normaliser
    corrector = Corrector(normaliser.tables.sizes, CorrectorShape()).eval()
    materials = Materials(tiny_data)
    materials.confusions = replace(materials.confusions, splits={way[0]: [way[1:]] for way in SPLITS.split()})
    materials.key_words = ["贱人"]
    corrector_tables.fill(corrector, materials, normaliser)
    return corrector, lambda text: torch.from_numpy(normaliser.rows([text], 20)[0]).long()


def test_a_family_holds_the_characters_that_share_a_component(filled):
    corrector, ids = filled

    def kin(character):
        return set(corrector.members[corrector.families[ids(character)[0, GLYPH]].long()].flatten().tolist())

    cheap, wealth = ids("贱财")[:, CHARACTER].tolist()
    assert cheap in kin("钱") and cheap in kin("贱")
    assert wealth not in kin("贱") and kin("人") == {0}


def test_pairs_are_counted_and_key_words_marked(filled):
    corrector, ids = filled

    def level(pair):
        return int(corrector.pair_levels[pair_bucket(*ids(pair)[:, CHARACTER], len(corrector.pair_levels))])

    assert level("贱人") > LEVELS > level("因为") > level("因果") > level("因猪") == 0


def test_a_syllable_has_its_letters(filled):
    corrector, ids = filled
    counts = corrector.letters[ids("男")[0, PINYIN]].tolist()
    assert {chr(ord("a") + i): count for i, count in enumerate(counts) if count} == {"a": 1, "n": 2}


WORDS = ["歧视", "恶心", "讨厌", "垃圾", "女性", "赌博", "骗子", "素质"]
FRAME = "我觉得这件事和{}没有关系"


@pytest.mark.parametrize("bug", ["PyConvert/1", "PyConvert/4"])
def test_the_shipped_corrector_reads_pinyin_with_its_letters_in_order_or_swapped(tiny_data, reference, bug):  # noqa: F811
    change = Materials(tiny_data).bugs[bug]
    words = WORDS * 5
    texts = [FRAME.format(change(word, Random(i)).text) for i, word in enumerate(words)]
    restored = [word in verdict.corrected for word, verdict in zip(words, reference.check(texts), strict=True)]
    assert sum(restored) >= 0.7 * len(words)
