import string

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textshield.models import Moderator
from textshield.models.normaliser import CHARACTER, GLYPH, LETTERS, PAD, PINYIN

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
characters = st.characters(exclude_categories=()) | st.sampled_from("你體傻ﬁ㍿…\u200b\ud800Ａ shabi😀")
batches = st.lists(st.text(characters, max_size=30), max_size=6)


@pytest.fixture(scope="module")
def normaliser():
    return Moderator().readers["zh"].normaliser


def encode(normaliser, *texts):
    batch = normaliser.normalise(texts)
    return normaliser.encode(batch.code_points, batch.bounds)


def sounds(normaliser, text):
    names = ["", *string.ascii_lowercase, *normaliser.tables.syllables]
    return [names[sound] for sound in encode(normaliser, text)[:, PINYIN] if sound]


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        ("ＡＢｃ１２", "abc12"),
        ("裸體與賭博", "裸体与赌博"),
        ("傻\u200b\u200d\ufeff\u00ad\u3164逼\ufe0f", "傻逼"),
        ("⼈⼝", "人口"),
        ("𝐬𝐛 ⓢⓑ 🅢🅱 ❶⑵", "sb sb sb 12"),
        ("s\u0336b\u0336", "sb"),
        ("a\tb\nc\u3000d\x00", "a b c d"),
        ("乾隆的著作", "乾隆的著作"),
        ("\ud83d", "\ufffd"),
    ],
)
def test_forms_that_read_alike_become_one(normaliser, text, plain):
    assert normaliser.normalise([text]).texts() == [plain]


def test_normalising_any_code_point_twice_changes_nothing_more(normaliser):
    once = normaliser.normalise(["".join(map(chr, range(0x110000)))]).texts()
    assert normaliser.normalise(once).texts() == once


@seeded
@given(batches)
def test_a_batch_is_normalised_and_encoded_as_its_texts_are_alone(normaliser, texts):
    assert normaliser.normalise(texts).texts() == [normaliser.normalise([text]).texts()[0] for text in texts]
    alone = [row for text in texts for row in encode(normaliser, text).tolist()]
    assert encode(normaliser, *texts).tolist() == alone


@seeded
@given(batches)
def test_each_position_points_at_the_character_that_it_came_from(normaliser, texts):
    batch, joined = normaliser.normalise(texts), "".join(texts)
    for offset, character in enumerate(joined):
        made = "".join(map(chr, batch.code_points[batch.origins == offset]))
        assert [made] == normaliser.normalise([character]).texts()


@seeded
@given(batches)
def test_ids_are_always_in_range(normaliser, texts):
    ids = encode(normaliser, *texts)
    assert (ids >= 0).all() and (ids < normaliser.tables.sizes).all() and (ids[:, CHARACTER] != PAD).all()


@pytest.mark.parametrize("codes", [range(0x4E00, 0x9FF0), range(0x3400, 0x4DB6), range(0x20000, 0x2A6D7)])
def test_every_han_character_has_a_sound_and_a_shape(normaliser, codes):
    ids = encode(normaliser, "".join(map(chr, codes)))
    assert (ids[:, PINYIN] > LETTERS).all()
    assert ids[:, GLYPH].all()


def test_nearly_every_emoji_has_a_sound_and_a_shape(normaliser):
    ids = encode(normaliser, "".join(map(chr, [*range(0x1F400, 0x1F4FD), *range(0x1F600, 0x1F650)])))
    assert np.count_nonzero(ids[:, PINYIN]) > 0.97 * len(ids)
    assert ids[:, GLYPH].all()


@pytest.mark.parametrize(
    ("text", "spoken"),
    [
        ("shabi", "sha bi"),
        ("傻 BI", "sha bi"),
        ("shǎbī", "sha bi"),
        ("qunimade", "qu ni ma de"),
        ("zhizhang", "zhi zhang"),
        ("sb", "s b"),
        ("4🐴", "si ma"),
    ],
)
def test_letters_digits_and_emoji_sound_like_the_characters_that_they_stand_for(normaliser, text, spoken):
    assert sounds(normaliser, text) == spoken.split()
