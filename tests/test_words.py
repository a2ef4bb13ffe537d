"""German and English through the shipped model: disguises, false alarms, and routing between languages."""

from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from textshield.models import Moderator
from textshield.models.words import Tokeniser
from textshield.training.latin.disguises import KINDS, disguise


@pytest.fixture(scope="module")
def moderator():
    return Moderator()


def one(moderator, text, lang=None):
    return moderator.check([text], langs=[lang])[0]


@pytest.mark.parametrize(
    ("text", "corrected"),
    [
        ("you are an 1d10t", "you are an idiot"),
        ("you are a b i t c h", "you are a bitch"),
        ("f.u.c.k you", "fuck you"),
        ("f🔥u🔥c🔥k you", "fuck you"),
        ("what a stu pid moron", "what a stupid moron"),
        ("you аsshоlе", "you asshole"),
        ("you ba\u200bst\u00adard", "you bastard"),
        ("fuuuuuck offff", "fuck off"),
        ("go f**k yourself", "go fuck yourself"),
        ("you stupid @sshole", "you stupid asshole"),
        ("you are a b i.t-c h", "you are a bitch"),
        ("you are a b * t c h", "you are a bitch"),
        ("Du Arschl0ch", "du arschloch"),
        ("Du bist ein H u r e n s o h n", "du bist ein hurensohn"),
        ("So ein Vollidoit", "so ein vollidiot"),
        ("Du W*chser", "du wichser"),
    ],
)
def test_a_disguised_insult_is_read_and_scored_as_the_plain_one(moderator, text, corrected):
    verdict = one(moderator, text)
    assert (verdict.corrected, verdict.label) == (corrected, "abuse")
    assert verdict.scores == pytest.approx(one(moderator, corrected).scores, abs=0.05)


@pytest.mark.parametrize(
    "text",
    [
        "We drove from Penistone to Essex for the cocktail class",
        "The pen is on the table",
        "Room 455 costs 80085 yen",
        "I shut the door and put on my shirt",
        "Das Staatsexamen war nach dem Marsch durch den Barschteich",
        "Jede*r ist willkommen, liebe Kolleg*innen",
        "Weiter so 🇩🇪🇦🇹🇨🇭",
        "Die Suppe ist mir zu dick",
        "Wir fahren mit dem Audi A4 nach Österreich",
        "Mail me at anna@example.org or see https://example.org/a/xK9fQ",
    ],
)
def test_a_harmless_text_that_holds_a_rude_string_passes_unedited(moderator, text):
    verdict = one(moderator, text)
    assert (verdict.action, verdict.edits) == ("pass", [])


def test_an_edit_and_a_span_cover_the_whole_disguised_word(moderator):
    verdict = one(moderator, "Größe hin oder her, du W i c h s e r!")
    assert verdict.edits == [{"start": 23, "end": 36, "text": "wichser"}]
    assert [23, 36] in verdict.spans


@pytest.mark.parametrize("before", [0, 10, 11, 12, 13, 14, 200])
def test_an_insult_anywhere_in_a_long_comment_is_found_at_its_own_offset(moderator, before):
    filler = "We had a lovely walk in the park. "
    verdict = one(moderator, filler * before + "You stupid b1tch. " + filler * (200 - before))
    start = before * len(filler) + 11
    assert (verdict.label, verdict.edits) == ("abuse", [{"start": start, "end": start + 5, "text": "bitch"}])


@pytest.mark.parametrize(
    "unit", ["a", "a ", "a.", "ab", "*", "a*", "@a", "the", "1a", "xq z", "'a", "http://", "啊a", "ж", "ня "]
)
def test_a_long_odd_text_is_judged_and_hides_no_insult_after_it(moderator, unit):
    verdict = one(moderator, (unit * 5000)[:5000] + " well then, you are a stupid asshole")
    assert verdict.action != "pass" and verdict.scores["abuse"] > 0.5


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.text(st.sampled_from("aihsfuck  @*$#!'._-1ßé\u200b好🔥"), max_size=30), max_size=3))
def test_words_lie_in_order_inside_their_own_text(moderator, texts):
    reader = moderator.readers["en"]
    source = reader.normaliser.normalise(texts)
    words = Tokeniser(reader.lexicon).encode(texts, source)
    owners = np.repeat(np.arange(len(texts)), np.diff(words.bounds))
    assert (source.bounds[owners] <= words.starts).all() and (words.reaches <= source.bounds[owners + 1]).all()
    assert (words.starts < words.ends).all() and (words.ends <= words.reaches).all()
    assert (words.ends[:-1] <= words.starts[1:]).all() and (words.ids[:, 0] > 0).all()


@pytest.mark.parametrize("kind", KINDS)
def test_each_disguise_changes_the_text_and_is_seeded(kind):
    text = "These stupid people should never vote"
    assert text != disguise(text, kind, Random(1)) == disguise(text, kind, Random(1))


@pytest.mark.parametrize(
    ("text", "lang"),
    [
        ("Das Wetter ist heute schön", "de"),
        ("The weather is nice today", "en"),
        ("今天 wifi 很快", "zh"),
        ("我觉得这个 zhegn 确的 fagn 法很好", "zh"),
        ("jin tian tian qi hen hao", "zh"),
        ("他是我 die，我们去 man hua 店", "zh"),
        ("lol brb gg", "en"),
        ("brb", "en"),
        ("smh", "en"),
        ("Danke Mustafa und Mehmet", "de"),
        ("jo digga läuft", "de"),
        ("nice one ¯\\_(ツ)_/¯", "en"),
        ("Ｇｏｏｄ ｍｏｒｎｉｎｇ", "en"),
    ],
)
def test_harmless_text_is_routed_by_its_words_and_passes(moderator, text, lang):
    verdict = one(moderator, text)
    assert (verdict.lang, verdict.action) == (lang, "pass")


@pytest.mark.parametrize(
    "text", ["thx m8 c u l8r", "helo freind wat r u doin", "definately recieved tommorow untill wich"]
)
def test_slang_and_misspellings_are_not_taken_for_another_language(moderator, text):
    verdict = one(moderator, text)
    assert verdict.lang == "en" and verdict.reason != "unsupported_language"


@pytest.mark.parametrize(
    "text",
    [
        "Je ne suis pas d'accord avec vous",
        "Muchas gracias por todo",
        "Dat is echt een goed idee van jou",
        "Dzień dobry wszystkim",
        "Bugün hava çok güzel",
        "Сегодня хорошая погода",
        "今日はいい天気ですね",
        "안녕",
        "お前は本当に馬鹿だ",
        "मैं तुझे देखूंगा",
        "jebać cię",
        "Thanks for the video, I really liked it. иди домой",
        "مرحبا بكم",
        "आज मौसम अच्छा है",
        "Habari za asubuhi rafiki yangu mpendwa karibu nyumbani kwetu",
        "I think that this is a good video, pero no entiendo nada de lo que dice",
    ],
)
def test_a_language_without_a_model_goes_to_review(moderator, text):
    verdict = one(moderator, text)
    assert (verdict.action, verdict.reason) == ("review", "unsupported_language")


@pytest.mark.parametrize(
    ("text", "lang", "insult"),
    [
        ("今天天气不错，我们去公园吧 you stupid b1tch", None, "b1tch"),
        ("今天天气不错 du Arschloch", "zh", "Arschloch"),
        ("This is a really nice video, thanks for sharing 你这个贱人", None, "贱"),
        ("你这个贱人", "en", "贱"),
        ("今天天气很好，du Hure", None, "Hure"),
        ("Thanks for the video, I really liked it. cao ni ma", None, "ni"),
        ("sb", None, "s"),
        ("#fuckyouasshole2024", None, "asshole"),
        ("Danke für das schöne Video, you fucking asshole", "de", "asshole"),
    ],
)
def test_each_language_of_a_mixed_comment_is_judged_whatever_the_tag(moderator, text, lang, insult):
    verdict = one(moderator, text, lang)
    assert verdict.label == "abuse" and verdict.lang == (lang or verdict.lang)
    assert any(insult in text[start:end] for start, end in verdict.spans)


def test_an_abstention_is_a_review_unless_the_policy_says_otherwise(moderator, tmp_path):
    insults = ["you are a stupid idiot", "du bist ein dummer Idiot", "what a pathetic loser", "shut up you moron"]
    texts = [disguise(disguise(text, "wrong key", Random(n)), "swap", Random(n)) for text in insults for n in range(25)]
    abstained = [text for text, v in zip(texts, moderator.check(texts), strict=True) if v.reason == "abstain"]
    assert abstained and {verdict.action for verdict in moderator.check(abstained)} == {"review"}
    (policy := tmp_path / "policy.toml").write_text('format_version = 1\nabstain = "pass"')
    assert {verdict.action for verdict in moderator.with_policy(policy).check(abstained)} == {"pass"}


def test_terms_match_whole_words_with_umlauts_and_under_disguise(moderator, tmp_path):
    rules = 'format_version = 1\n[[deny]]\nterms = ["sse", "ber", "banana"]\n[[thresholds]]\nlabel = "spam"\nreview = 0'
    (policy := tmp_path / "policy.toml").write_text(rules)
    verdicts = moderator.with_policy(policy).check(["Ich rede über viele Flüsse", "I like this b4nana"])
    assert [(verdict.action, verdict.reason) for verdict in verdicts] == [("pass", "score"), ("block", "deny_term")]


def test_the_strictest_thresholds_of_a_comments_languages_apply(moderator, tmp_path):
    rules = 'format_version = 1\n[[thresholds]]\nlang = "de"\nreview = "never"\nblock = "never"'
    (policy := tmp_path / "policy.toml").write_text(rules)
    texts = ["Du bist ein dummes Arschloch", "Danke für das schöne Video, you are a stupid bitch"]
    verdicts = moderator.with_policy(policy).check(texts, langs=["de", "de"])
    assert [verdict.action for verdict in verdicts] == ["pass", "block"]
