import math

import pytest
from textshield.schemas.errors import InputError
from textshield.training import metrics, pretrained


def test_a_share_has_wilsons_interval():
    share = metrics.share([True] * 2 + [False] * 8)
    assert share == pytest.approx((0.2, 0.0567, 0.5098, 10), abs=1e-4)
    assert share.show(2) == "0.20 (0.06–0.51)"


def test_too_small_a_sample_gives_no_figure_or_no_interval():
    assert metrics.share([]).show() == metrics.mean([]).show() == metrics.wer([], []).show() == "–"
    assert metrics.mean([2]) == (2, None, None, 1)


def test_a_means_interval_is_near_that_of_the_normal_approximation():
    assert metrics.mean([0, 2] * 200) == pytest.approx((1, 0.902, 1.098, 400), abs=0.015)


def test_wer_counts_edits_over_all_reference_characters():
    assert metrics.wer(["傻&逼", "今天天气很好啊呀"], ["傻逼", "今天天气很好啊呀"]).value == 0.1


def test_wer_removed_charges_for_the_errors_that_a_corrector_adds():
    written, plain = ["堵搏", "涩情", "你好"], ["赌博", "色情", "你好"]
    assert metrics.wer_removed(written, ["赌博", "色情", "你号"], plain).value == pytest.approx(2 / 3)
    assert metrics.wer_removed(written, written, plain).value == 0


def test_bleu_is_the_geometric_mean_of_the_character_ngram_precisions():
    assert metrics.bleu(["一二三四五七"], ["一二三四五六"]).value == pytest.approx(
        (5 / 6 * 4 / 5 * 3 / 4 * 2 / 3) ** 0.25
    )
    assert metrics.bleu(["一二三四"], ["一二三四五六"]).value == pytest.approx(math.exp(1 - 6 / 4))


def test_edit_distance_and_jaccard_count_characters():
    assert metrics.edit_distance("炸弹", "火乍弹") == 2
    assert metrics.jaccard("炸弹", "火乍弹弹") == 0.25
    assert metrics.jaccard("", "") == 1


def test_a_similarity_model_that_cannot_be_loaded_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(pretrained, "SENTENCE_ENCODER", str(tmp_path / "absent"))
    with pytest.raises(InputError, match=r"cannot load .*absent"):
        metrics.SemanticSimilarity()(["你好"], ["您好"])
