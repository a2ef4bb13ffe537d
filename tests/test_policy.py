"""The policy file: thresholds, terms, the audit sample, faults, and a worker that follows it."""

import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from rig import HARMLESS, Topics, validator
from textshield.models.repository import UNRESOLVED
from textshield.schemas.errors import PolicyError

INSULT = "你这个溅&人"
NO_SCORES = '[[thresholds]]\nreview = "never"\nblock = "never"\n'


@pytest.fixture
def under(reference, tmp_path):
    def under(rules):
        (path := tmp_path / "policy.toml").write_text(f"format_version = 1\n{rules}", encoding="utf-8")
        return reference.with_policy(path)

    return under


def actions(verdicts):
    return [verdict.action for verdict in verdicts]


def test_the_most_specific_threshold_wins_whatever_the_order(under):
    moderator = under(f"""
        [[thresholds]]
        label = "spam"
        lang = "zh-CN"
        scene = "kids"
        block = 0
        [[thresholds]]
        scene = "kids"
        review = 0
        {NO_SCORES}""")
    verdicts = moderator.check([INSULT] * 4, scenes=[None, "chat", "kids", "kids"], langs=["zh", "zh", "zh", "ja"])
    assert actions(verdicts) == ["pass", "pass", "block", "review"]
    assert (verdicts[2].label, verdicts[3].reason) == ("spam", "score")
    assert verdicts[2].spans and not verdicts[0].spans


def test_a_threshold_is_met_by_the_published_score(under, reference):
    score = reference.check([HARMLESS])[0].scores["abuse"]
    for review, action in ((score, "review"), (score + 0.0001, "pass")):
        rules = f'{NO_SCORES}[[thresholds]]\nlabel = "abuse"\nreview = {review}'
        assert actions(under(rules).check([HARMLESS])) == [action]


@pytest.mark.parametrize(
    ("term", "text", "spans"),
    [
        ("热气球", "去坐热气球吧", [[2, 5]]),
        ("热气球", "去坐熱\u200b氣球吧", [[2, 6]]),
        ("熱氣球", "热气球和热气球", [[0, 3], [4, 7]]),
        ("贱人", INSULT, [[3, 6]]),
        ("溅&人", INSULT, [[3, 6]]),
        ("ktv", "去ＫＴＶ唱歌", [[1, 4]]),
        ("sb", "这个usb接口", []),
    ],
)
def test_a_denied_term_is_found_in_normalised_and_corrected_text(under, term, text, spans):
    [verdict] = under(f'{NO_SCORES}[[deny]]\nterms = ["{term}"]\nlabel = "spam"').check([text])
    expected = ("block", "deny_term", "spam") if spans else ("pass", "score", None)
    assert (verdict.action, verdict.reason, verdict.label, verdict.spans) == (*expected, spans)


def test_a_term_does_not_match_across_two_comments_or_soften_a_verdict(under):
    assert actions(under(f'{NO_SCORES}[[deny]]\nterms = ["气球"]').check(["好天气", "球赛"])) == ["pass", "pass"]
    moderator = under('[[thresholds]]\nblock = 0\n[[deny]]\nterms = ["气球"]\naction = "review"')
    assert [(verdict.action, verdict.reason) for verdict in moderator.check(["气球"])] == [("block", "score")]


def test_an_allowed_term_covers_a_denied_one_only_inside_its_own_span(under):
    moderator = under(f'allow = ["垃圾分类"]\n{NO_SCORES}[[deny]]\nterms = ["垃圾", "分类器"]')
    inside, beside, across = moderator.check(["做好垃圾分类", "垃圾分类真垃圾", "垃圾分类器"])
    assert (inside.action, beside.spans, across.spans) == ("pass", [[5, 7]], [[2, 5]])


def test_an_allowed_term_excuses_its_own_score_and_no_other_insult(under, reference):
    texts = ["傻逼", "傻逼，你这个贱人，赶紧滚出去"]
    assert "pass" not in actions(reference.check(texts))
    alone, beside = under('allow = ["傻逼"]').check(texts)
    assert alone.action == "pass" and beside.action != "pass"


def test_one_term_among_100_000_is_found(under):
    terms = [f"{chr(0x4E00 + number % 400)}{chr(0x4E00 + number // 400)}气球" for number in range(100_000)]
    hit, miss = under(f"{NO_SCORES}[[deny]]\nterms = {terms}").check([f"看{terms[-1]}", "看气球"])
    assert (hit.spans, miss.action) == ([[1, 5]], "pass")


def test_the_audit_samples_passes_by_id_alone(under):
    moderator, ids = under("audit_rate = 0.1"), [str(number) for number in range(2000)]
    verdicts = moderator.check(["你好"] * len(ids), ids=ids)
    assert {(verdict.action, verdict.reason) for verdict in verdicts} == {("pass", "score"), ("review", "audit")}
    assert 150 < actions(verdicts).count("review") < 250
    assert actions(moderator.check(["谢谢"] * len(ids), ids=ids[::-1])) == actions(verdicts)[::-1]
    assert under("audit_rate = 1").check([INSULT])[0].reason == "score"


def test_a_language_without_a_model_gets_the_policys_action(under):
    for action in ("pass", "block"):
        assert actions(under(f'unsupported_language = "{action}"').check(["Bonjour"], langs=["fr"])) == [action]


def test_text_that_the_corrector_cannot_resolve_gets_the_policys_action(under, reference):
    def infer(ensemble, ids):
        return reference.engine.infer(ensemble, ids) | {UNRESOLVED: np.full((len(ids), 1), 5)}

    for rules, action in (("", "review"), ('disguised = "block"', "block")):
        moderator = under(rules)
        moderator.engine = SimpleNamespace(infer=infer)
        [verdict] = moderator.check([HARMLESS])
        assert (verdict.action, verdict.reason, verdict.spans) == (action, "disguised", [[0, len(HARMLESS)]])


def test_the_stamp_has_the_name_and_follows_the_content(under, reference):
    first, again, other = (under(f'name = "forum"\naudit_rate = {rate}').check([""])[0].policy for rate in (0, 0, 1))
    assert first == again != other and first.startswith("forum-")
    assert reference.check([""])[0].policy == "default"


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        ("audit_rate = 1%", "line 2"),
        ("audit = 0.1", "audit: Extra inputs"),
        ("audit_rate = 10", "audit_rate: Input should be less than or equal to 1"),
        ("audit_rate = nan", "audit_rate"),
        ('allow = "气球"', "allow: Input should be a valid list"),
        ('allow = ["\\u200b"]', "is empty once normalised"),
        ("[[thresholds]]\nreview = 0.9\nblock = 0.5", "review (0.9) is above block (0.5)"),
        ("[[thresholds]]\nreview = 1\nblock = 0", "is above block"),
        ('[[thresholds]]\nscene = "chat"', "give review, block or both"),
        ('[[thresholds]]\nlabel = "abuze"\nblock = 1', "no label 'abuze'; it has: abuse"),
        ('[[deny]]\nterms = ["气球"]\naction = "pass"', "deny.0.action"),
    ],
)
def test_a_bad_file_names_its_fault(under, rules, fault):
    with pytest.raises(PolicyError, match=rf"policy\.toml: .*{re.escape(fault)}"):
        under(rules)


def test_a_file_from_windows_is_read_and_a_missing_empty_or_gbk_one_is_refused(reference, tmp_path):
    path, rules = tmp_path / "policy.toml", 'format_version = 1\r\n[[deny]]\r\nterms = ["气球"]\r\n'
    with pytest.raises(PolicyError, match="No such file"):
        reference.with_policy(path)
    for content, fault in ((b"", "format_version"), (rules.encode("gbk"), "not UTF-8")):
        path.write_bytes(content)
        with pytest.raises(PolicyError, match=fault):
            reference.with_policy(path)
    path.write_bytes(rules.encode("utf-8-sig"))
    assert actions(reference.with_policy(path).check(["气球"])) == ["block"]


def test_the_example_in_the_docs_loads_and_fits_the_schema(reference, tmp_path):
    page = (Path(__file__).parents[1] / "docs" / "policy.md").read_text(encoding="utf-8")
    (path := tmp_path / "policy.toml").write_text(example := page.split("```toml")[1].split("```")[0], encoding="utf-8")
    validator("policy").validate(tomllib.loads(example))
    assert reference.with_policy(path).policy.startswith("forum-")


def test_a_worker_follows_the_file_and_keeps_the_old_policy_while_it_is_bad(open_stack, tmp_path):
    (path := tmp_path / "policy.toml").write_text('format_version = 1\nname = "first"')
    stack = open_stack(policy=path)
    topics, worker = Topics(stack), stack.worker()

    def judged():
        topics.write({"id": 1, "text": HARMLESS})
        topics.settle(worker)
        verdict = topics.records["verdict"][-1]
        return verdict["action"], verdict["policy"].partition("-")[0]

    assert judged() == ("pass", "first")
    path.write_text('format_version = 1\nname = "second"\naudit_rate = 1')
    worker.wait_for(lambda: len(worker.events("serving")) == 2, "the new policy")
    assert judged() == ("review", "second")

    path.write_text('format_version = 1\nname = "third"\naudit_rate = 2')
    [event] = worker.wait_for(lambda: worker.events("keeping the old policy"), "the fault to be logged")
    assert "audit_rate" in event["problem"] and worker.metric("textshield_reload_failing", file="policy") == 1
    assert judged() == ("review", "second")

    (fixed := tmp_path / "fixed.toml").write_text('format_version = 1\nname = "third"')
    fixed.replace(path)
    worker.wait_for(lambda: not worker.metric("textshield_reload_failing"), "the mended policy")
    assert judged() == ("pass", "third")
