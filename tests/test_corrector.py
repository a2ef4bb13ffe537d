"""The Chinese corrector: its tables, and what the shipped one restores."""

from random import Random

import pytest
import torch
from textshield.models.networks.corrector import LEVELS, Corrector, CorrectorShape
from textshield.models.networks.encoder import pair_bucket
from textshield.models.normaliser import CHARACTER, GLYPH, PINYIN
from textshield.training import corrector_tables
from textshield.training.materials import Materials
from tiny_data import tiny_data  # noqa: F401


@pytest.fixture(scope="module")
def filled(tiny_data, reference):  # noqa: F811
    normaliser = reference.readers["zh"].normaliser
    corrector = Corrector(normaliser.tables.sizes, CorrectorShape()).eval()
    corrector_tables.fill(corrector, Materials(tiny_data), normaliser)
    return corrector, lambda text: torch.from_numpy(normaliser.rows([text], 20)[0]).long()


def test_a_family_holds_the_characters_that_share_a_component(filled):
    corrector, ids = filled

    def kin(character):
        return set(corrector.members[corrector.families[ids(character)[0, GLYPH]].long()].flatten().tolist())

    cheap, mother = ids("贱妈")[:, CHARACTER].tolist()
    assert cheap in kin("溅") and cheap in kin("贱")
    assert mother not in kin("溅") and kin("人") == {0}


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
