"""How a worker hands a chunk to its engine."""

import asyncio

import pytest
from rig import TEXTS
from textshield.models.triton import TritonEngine
from textshield.schemas.comment import Comment
from textshield.schemas.errors import InferenceError
from textshield.schemas.settings import Settings
from textshield.workers.health import Health
from textshield.workers.judge import Failure, Judge
from textshield.workers.metrics import Metrics

POISON = "这条评论会让推理失败" * 9


@pytest.fixture
def judge_and_peaks(reference, monkeypatch):
    """A judge whose Triton is the in-process engine, and how many requests were open as each one began."""
    running, peaks = [], []

    async def ainfer(_, ensemble, ids):
        running.append(ids)
        peaks.append(len(running))
        await asyncio.sleep(0.01)
        running.pop()
        if ids.shape[1] == len(POISON):
            raise InferenceError("poison")
        return reference.engine.infer(ensemble, ids)

    monkeypatch.setattr(TritonEngine, "ainfer", ainfer)
    health = Health(60)
    settings = Settings(triton="127.0.0.1:1", batch_size=40, model_repo=None, policy=None)
    return Judge(settings, health, Metrics(health)), peaks


def comments(count):
    return [Comment(str(i), TEXTS[i % len(TEXTS)][:60], None, None) for i in range(count)]


@pytest.mark.parametrize(("count", "at_once"), [(1, 1), (19, 1), (21, 2), (39, 2), (40, 1)])
def test_a_chunk_that_is_neither_tiny_nor_full_goes_as_two_halves(judge_and_peaks, reference, count, at_once):
    (judge, peaks), chunk = judge_and_peaks, comments(count)
    assert asyncio.run(judge.judge(chunk)) == reference.check([comment.text for comment in chunk])
    assert max(peaks) == at_once


def test_a_failure_in_one_half_costs_only_its_own_comment(judge_and_peaks):
    chunk = comments(30)
    chunk[22] = Comment("22", POISON, None, None)
    results = asyncio.run(judge_and_peaks[0].judge(chunk))
    assert [isinstance(result, Failure) for result in results] == [i == 22 for i in range(30)]
