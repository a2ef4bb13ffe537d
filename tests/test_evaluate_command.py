"""`evaluate FILE`, `calibrate` and the reports."""

import csv
import json
import sys
import tomllib
from html.parser import HTMLParser
from pathlib import Path
from random import Random

import numpy as np
import pytest
from scipy.stats import binomtest
from textshield.cli import main
from textshield.cli.report import write_attack_report, write_csv
from textshield.schemas import Verdict
from textshield.schemas.policy import PolicyFile
from textshield.training import bounds, seed_data
from textshield.training.labelled import Labelled
from textshield.training.latin import corpora as latin
from textshield.training.scorecard import Scorecard
from textshield.training.thresholds import Goal, block_threshold, calibrate

HOSTILE = '=1+1 你个傻逼<script>alert(1)</script><img src=x onerror="a">\u202e\x1b[2J\ud83d'
NAN = float("nan")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.text += data

    def assert_inert(self):
        assert not self.names & {"script", "img", "link", "src", "href", "onerror"}
        assert "<script>alert(1)</script>" in self.text and not set(self.text) & set("\u202e\x1b")


def seeds(harmful, harmless):
    rng, comments = Random(0), seed_data.comments()
    rows = [
        rng.sample([row for row in comments if row[0] == kind], n)
        for kind, n in (("abuse", harmful), ("clean", harmless))
    ]
    return [{"text": seed_data.as_written(text), "label": label} for label, text in rows[0] + rows[1]]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """In an empty folder, as a new user is."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TEXTSHIELD_DATA_DIR", raising=False)

    def run(command, rows, *flags):
        (tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, rows)))
        status = main([command, "own.jsonl", *flags])
        out, err = capfd.readouterr()
        return status, json.loads(out) if out and "--json" in flags else out, err

    return run


def test_bounds_are_clopper_pearsons():
    for hits, n in ((0, 7), (7, 7), (3, 10), (950, 1000)):
        found = bounds.rate(np.arange(n) < hits)
        assert (found.low, found.high) == pytest.approx(binomtest(hits, n).proportion_ci(), abs=1e-6)


def test_the_scorecard_counts_only_what_the_file_states():
    judged = [("block", "abuse", 0.99), ("block", "abuse", 0.98), ("pass", None, 0.1), ("block", "spam", 0.2)]
    verdicts = [
        Verdict(a, "score", label, {"abuse": s, "spam": 0}, "zh", [], [], "m", "p", "") for a, label, s in judged
    ]
    truth = np.array([[1, NAN], [0, NAN], [1, NAN], [0, NAN]])
    data = Labelled(
        list("abcd"), list("abcd"), [None] * 4, [None] * 4, [1, 2, 3, 4], ["abuse", "spam"], truth, truth[:, 0] == 1
    )
    card = Scorecard(data, verdicts, data.labels)
    (abuse,) = card.quality()
    assert (abuse["precision"].value, abuse["recall"].value, abuse["macro_f1"]) == (0.5, 0.5, 0.5)
    assert card.policy()["block_precision"].n == 2
    assert [(m.kind, m.id) for m in card.mistakes()] == [("harmless, blocked", "b"), ("harmful, passed", "c")]
    assert next(card.calibration())["error"] == pytest.approx((0.97 + 0.9 + 0.2) / 4)


def english(harmful, harmless):
    rows = latin.load(Path(), ["en-seeds"])
    texts = [[row.text for row in rows if row.labels[0] == kind][:n] for kind, n in ((1, harmful), (0, harmless))]
    return [
        {"text": t, "lang": "en", "label": label}
        for label, some in zip(("abuse", "ok"), texts, strict=True)
        for t in some
    ]


def test_evaluate_says_that_a_language_lacks_a_label(run):
    rows = [*english(5, 5), {"text": "Buy cheap followers now, the link is in my bio", "label": "spam"}]
    _, figures, _ = run("evaluate", rows, "--json", "--disguise-rows", "0")
    assert {row["label"]: row["recall"]["value"] for row in figures["labels"]}["spam"] == 0
    assert any("no label spam for the rows that have it in en (1)" in note for note in figures["notes"])


def test_evaluate_reports_on_a_users_file_without_public_data(run, tmp_path, reference):
    rows = [*seeds(30, 30), {"id": "@x", "text": HOSTILE, "label": "ok"}, {"text": "来赌", "label": "gambling"}]
    status, figures, _ = run("evaluate", rows, "--json", "--mistakes", "m.csv", "--disguise-rows", "15")
    caught = [verdict.scores["abuse"] >= 0.5 for verdict in reference.check(row["text"] for row in rows[:30])]
    assert status == 0 and figures["labels"][0]["recall"]["value"] == pytest.approx(np.mean(caught))
    assert {"pinyin", "homophones", "look-alikes", "split characters"} <= {row["kind"] for row in figures["disguises"]}
    assert "no label gambling" in figures["notes"][0]
    Page(tmp_path / "own-report.html").assert_inert()
    table = list(csv.DictReader((tmp_path / "m.csv").open(encoding="utf-8-sig")))
    assert len(table) == sum(figures["mistakes"].values())
    assert [row["text"][:5] for row in table if row["id"] == "'@x"] == ["'=1+1"]


def test_evaluate_says_when_the_disguises_need_the_train_extra(run, monkeypatch):
    for module in ("robustness", "own_disguises"):
        monkeypatch.delitem(sys.modules, f"textshield.training.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "safetensors", None)
    status, out, _ = run("evaluate", seeds(3, 3))
    assert status == 0 and "block precision" in out and "`train` extra" in out


def test_a_report_never_replaces_its_input(run):
    status, _, err = run("evaluate", seeds(1, 1), "--report", "own.jsonl")
    assert status == 1 and "would be overwritten" in err


def test_an_attack_report_keeps_comments_as_text(tmp_path):
    changes = [{"word": "傻", "written": "sha", "bug": "<img src=x>"}]
    attempt = {"original": HOSTILE, "text": HOSTILE.replace("傻", "sha"), "queries": 9, "changes": changes}
    attempts = [attempt | {"success": success} for success in (True, False)]
    figures = {"success_rate": (0.5, 0.1, 0.9, 2), "similarity": (None, None, None, 0)}
    write_attack_report(tmp_path / "a.html", facts={"model": HOSTILE}, figures=figures, attempts=attempts)
    (page := Page(tmp_path / "a.html")).assert_inert()
    assert "1 of 2 texts" in page.text


def test_no_separator_turns_a_csv_cell_into_a_formula(tmp_path):
    write_csv(tmp_path / "a.csv", [["=a", " +b", "c;=d", "e\n@f", '"-g', "fine", -1]])
    for separator in ",;\t":
        cells = [
            cell
            for row in csv.reader((tmp_path / "a.csv").open(encoding="utf-8-sig"), delimiter=separator)
            for cell in row
        ]
        assert [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@")) and cell != "-1"] == []


def test_a_precision_just_out_of_reach_is_seldom_promised():
    rng, goal = np.random.default_rng(0), Goal(0.9, 0.1, confidence=0.9)
    scores = np.linspace(0.5, 1, 300)
    outcomes = [block_threshold(scores, rng.random(300) < 0.895, goal)[0] for _ in range(100)]
    assert outcomes.count("met") <= 10


def test_one_wrong_label_at_the_top_does_not_end_the_search():
    scores = np.linspace(1, 0.5, 1000)
    right = (scores > 0.7) & (scores < 1)
    outcome, threshold, rows, hits = block_threshold(scores, right, Goal(0.95, 0.1))
    assert outcome == "met" and 0.68 < threshold < 0.7 and bounds.lower(hits, rows, 0.05) >= 0.95


BASE = """format_version = 1
name = "forum"
audit_rate = 0.02
allow = ["垃圾分类"]
thresholds = [{scene = "kids", review = 0.01}]
deny = [{terms = ["代开发票"], label = "spam"}]
"""
GOAL = ("--block-precision", "85%", "--review-budget", "0.1")


def test_the_written_policy_keeps_the_given_one_and_gives_the_stated_figures(run, tmp_path):
    (tmp_path / "base.toml").write_text(BASE, encoding="utf-8")
    rows = seeds(100, 300)
    status, stated, _ = run("calibrate", rows, *GOAL, "--policy", "base.toml", "--json")
    assert status == 0
    _, measured, _ = run("evaluate", rows, "--policy", "policy.toml", "--json", "--disguise-rows", "0")
    assert measured["actions"] == stated["after"] and measured["review_reasons"]["audit"]
    assert stated["after"]["block_precision"]["value"] >= 0.85
    assert bounds.upper(sum(measured["review_reasons"].values()), len(rows), 0.05) <= 0.1
    written, base = tomllib.loads((tmp_path / "policy.toml").read_text(encoding="utf-8")), tomllib.loads(BASE)
    assert written | {"thresholds": []} == base | {"thresholds": []}
    assert {"label": "abuse", "lang": "zh", "scene": "kids", "review": 0.01} in written["thresholds"]
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "base.toml",
        "own-report.html",
        "own.jsonl",
        "policy.toml",
    ]


@pytest.mark.parametrize(
    ("rows", "flags", "cause"),
    [
        (seeds(10, 10), GOAL, "too small for abuse (zh)"),
        (seeds(60, 20), (*GOAL, "--review-budget", "0.001"), "at least 2,995 rows"),
        (seeds(60, 0), GOAL, "both harmless rows and harmful"),
        (seeds(60, 20) + [{"text": "Bonjour", "lang": "fr", "label": "ok"}] * 30, GOAL, "cannot both be met"),
        ([row | {"label": i % 2} for i, row in enumerate(seeds(150, 0))], GOAL, "does not reach"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_calibrate_says_why_it_writes_nothing(run, tmp_path, rows, flags, cause):
    status, _, err = run("calibrate", rows, *flags)
    assert status == 1 and cause in err and not (tmp_path / "policy.toml").exists()


def test_calibrate_sets_no_threshold_for_a_label_that_the_languages_model_lacks(run, tmp_path):
    mixed = {"text": "Have a look at this, my friends: 加微信领彩金", "lang": "en", "label": "spam"}
    status, stated, _ = run("calibrate", [*english(60, 200), mixed], *GOAL, "--review-budget", "0.3", "--json")
    assert status == 0 and [(block["lang"], block["label"]) for block in stated["blocks"]] == [("en", "abuse")]


def test_calibrate_never_switches_a_label_off():
    """Abuse can be blocked. Spam cannot, and even its surest rows are more than the budget."""
    kinds = np.repeat([0, 1, 2], (60, 20, 120))
    truth, texts = np.eye(3)[kinds, :2], list(map(str, range(200)))
    data = Labelled(texts, texts, [None] * 200, [None] * 200, list(range(200)), ["abuse", "spam"], truth, kinds < 2)

    def trial(policy):
        off = any(rule.review == "never" for rule in policy.thresholds)
        outcomes = [("block", "score", "abuse"), ("pass", "score", None) if off else ("review", "score", "spam")]
        outcomes.append(("pass", "score", None))
        scores = [dict(zip(data.labels, row, strict=True)) for row in truth]
        verdicts = [Verdict(*outcomes[k], s, "zh", [], [], "m", "p", "") for k, s in zip(kinds, scores, strict=True)]
        return Scorecard(data, verdicts, data.labels)

    outcome = calibrate(trial, PolicyFile(format_version=1), {"zh": data.labels}, Goal(0.95, 0.05))
    assert outcome.policy is None and "spam (zh)" in outcome.failure and "budget of 14.2%" in outcome.failure


def test_calibrate_replaces_a_file_only_by_force(run, tmp_path):
    (tmp_path / "policy.toml").write_text("mine")
    status, _, err = run("calibrate", seeds(60, 100), *GOAL)
    assert status == 1 and "--force" in err and (tmp_path / "policy.toml").read_text() == "mine"
    status, out, _ = run("calibrate", seeds(60, 100), *GOAL, "--force")
    assert status == 0 and "Wrote policy.toml" in out and "[[thresholds]]" in (tmp_path / "policy.toml").read_text()
    assert (tmp_path / "policy.toml").stat().st_mode == (tmp_path / "own.jsonl").stat().st_mode  # workers must read it
