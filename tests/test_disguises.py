from random import Random

import pytest
from textshield.training import pairs, seed_data
from textshield.training.bugs import EXTRA_BUGS, PAPER_BUGS
from textshield.training.confusions import held_out
from textshield.training.corpora import LABELS
from textshield.training.folding import fold
from textshield.training.materials import Materials
from tiny_data import tiny_data  # noqa: F401


@pytest.fixture(scope="module")
def materials(tiny_data):  # noqa: F811
    return Materials(tiny_data)


@pytest.mark.parametrize(
    ("bug", "word", "example"),
    [
        ("Insert", "傻逼", "傻&逼"),
        ("PyConvert/1", "智障", "zhi zhang"),
        ("PyConvert/2", "智障", "zhi zha.ng"),
        ("PyConvert/3", "智障", "zhi zhan"),
        ("PyConvert/4", "智障", "zhi zhnag"),
        ("PyConvert/5", "智障", "zh1 zhang"),
        ("Split/1", "炸弹", "火乍弓单"),
        ("Split/2", "炸弹", "炸弓/单"),
        ("Sim2Trad/1", "裸体", "裸體"),
        ("Sim2Trad/2", "裸体", "裸&體"),
        ("GlyphSim/1", "赌博", "堵博"),
        ("GlyphSim/2", "赌钱", "堵贱"),
        ("GlyphSim/3", "赌钱", "堵&贱"),
        ("PhoneticSim/1", "贱人", "见人"),
        ("PhoneticSim/2", "贱人", "见&人"),
        ("Initials", "傻逼", "sb"),
        ("Picture", "死妈", "4妈"),
        ("Swap", "傻逼", "逼傻"),
    ],
)
def test_each_bug_can_make_its_kind_of_disguise(materials, bug, word, example):
    rng = Random(0)
    shares = (materials.bugs, materials.unseen_bugs)
    assert any(bugs[bug](word, rng).text == example for _ in range(30_000) for bugs in shares)


def test_a_disguise_always_reads_back_as_its_plain_text(materials):
    rng = Random(0)
    for text in materials.texts:
        made = [
            materials.disguiser(text, rng),
            *(materials.bugs[bug](text[:3], rng) for bug in PAPER_BUGS + EXTRA_BUGS),
        ]
        assert all(len(pair.written) == len(pair.aim) for pair in made)
        assert [pair.plain for pair in made] == [text] + [text[:3]] * (len(made) - 1)


def test_unseen_pairs_are_never_used_in_training(materials):
    def swapped(bugs):
        rng = Random(0)
        made = (bugs[bug](word, rng) for word in materials.key_words for bug in ("GlyphSim/2", "PhoneticSim/1"))
        return {fold(swap) for swap in pairs.swaps(made)}

    unseen, seen = swapped(materials.unseen_bugs), swapped(materials.bugs)
    assert len(unseen) > 100 and all(held_out(*pair) for pair in unseen)
    assert not unseen & (seen | pairs.swaps(materials.seed_pairs.values()))


def test_no_training_text_is_also_held_out(materials):
    held = {row.text for row in materials.rows if row.split != "train"}
    assert held and not held & {row.text for row in materials.rows if row.split == "train"}


def test_every_seed_comment_is_labelled_and_aligns_with_its_plain_text():
    for label, comment in seed_data.comments():
        pair = pairs.marked(comment)
        assert label in (*LABELS, "clean")
        assert (pair.text, pair.plain) == (fold(seed_data.as_written(comment)), fold(seed_data.plain(comment)))
