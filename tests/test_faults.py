"""Break a running worker, its broker or its engine, and count the ids that go in and come out."""

import signal
import time

import pytest
from rig import HARMLESS, TEXTS, StrictBroker, Topics, add_version, alter_ids, freeze
from textshield.models import Moderator
from textshield.models.repository import Repository, activate
from textshield.workers.chunks import IN_FLIGHT
from textshield.workers.ledger import Ledger
from textshield.workers.processes import free_port, wait_for

RATE = 300
BATCH = 50
BACKLOG = 8000
# At most 2,000 comments a second, so that on no machine is the backlog gone before the fault strikes.
PACED = """
import asyncio
from textshield.workers.judge import Judge
async def paced(*arguments, judge=Judge.judge):
    await asyncio.sleep(0.05)
    return await judge(*arguments)
Judge.judge = paced
"""


@pytest.fixture
def stack(open_stack):
    return open_stack(batch_size=BATCH)


def flow(stack, rate=RATE, **options):
    return stack.enter_context(Ledger(stack.traffic(), TEXTS, rate, **options))


def backlog(stack):
    ledger, traffic = flow(stack, rate=1e9, limit=BACKLOG), stack.traffic()
    wait_for(lambda: traffic.uncommitted() == BACKLOG, "the backlog to reach the broker")
    return ledger, traffic


def warm(ledger):
    """Let traffic run, and return the number below which all is committed."""
    ledger.wait_for_more(100)
    committed = ledger.checkpoint()
    ledger.wait_for_more(20)
    return committed


def assert_sound(ledger, reference, committed=0, repeats=0):
    """Nothing lost, misjudged or dead-lettered; only uncommitted comments repeated, at most once for each fault."""
    ledger.wait_for_more(100)
    ledger.finish()
    assert (ledger.lost, ledger.wrong(reference), ledger.dead) == (0, 0, set())
    assert all(number >= committed and count <= repeats for number, count in ledger.repeated.items())


def assert_stops_in_time(worker):
    start = time.monotonic()
    assert worker.stop() == 0
    assert time.monotonic() - start < 10


def test_kill_9_between_judging_and_the_brokers_acknowledgement(stack, reference):
    broker, ledger, traffic = StrictBroker(stack), flow(stack), stack.traffic()
    worker = stack.worker(broker=broker.addresses)
    committed = warm(ledger)
    broker.swallowing = True
    wait_for(lambda: broker.swallowed and traffic.uncommitted() > 3 * BATCH, "a backlog")
    worker.kill()
    stack.worker()
    assert_sound(ledger, reference, committed, repeats=1)


def test_kill_9_under_a_backlog_repeats_little(stack, reference):
    ledger, traffic = backlog(stack)
    worker = stack.worker(prelude=PACED)
    ledger.wait_for_more(2000)
    worker.wait_for(lambda: traffic.uncommitted() < BACKLOG, "a commit")
    worker.kill()
    uncommitted = traffic.uncommitted()
    assert 0 < uncommitted < BACKLOG
    stack.worker()
    ledger.wait_for_more(BACKLOG)
    assert_sound(ledger, reference, repeats=1)
    assert len(ledger.repeated) <= uncommitted


def test_sigterm_under_a_backlog_drains_and_repeats_nothing(stack, reference):
    ledger, traffic = backlog(stack)
    worker = stack.worker(prelude=PACED)
    ledger.wait_for_more(1000)
    assert_stops_in_time(worker)
    assert traffic.uncommitted() > 0
    stack.worker()
    assert_sound(ledger, reference)


def test_one_to_three_to_one_workers(stack, reference):
    ledger, first = flow(stack), stack.worker()
    committed = warm(ledger)
    others = [stack.worker(), stack.worker()]
    stack.wait_balanced([first, *others])
    for worker in others:
        worker.wait_for(lambda worker=worker: worker.metric("textshield_verdicts_total"), "a share of the work")
    for worker in others:
        worker.process.terminate()
    stack.wait_balanced([first])
    # Kafka takes commits during a rebalance. The embedded broker refuses them, so there each one may repeat some.
    rebalances = len(first.events("assigned")) - 1
    assert_sound(ledger, reference, committed, repeats=rebalances if stack.admin is None else 0)


def test_a_frozen_worker_wakes_after_losing_its_partitions(stack, reference):
    ledger, workers = flow(stack), [stack.worker(), stack.worker()]
    stack.wait_balanced(workers)
    committed = warm(ledger)
    freeze(workers[0])
    stack.wait_balanced(workers[1:])
    ledger.checkpoint()
    before = len(workers[1].events("assigned"))
    workers[0].signal(signal.SIGCONT)
    stack.wait_balanced(workers)
    # One repeat from the woken worker, and one from its rebalance, which the embedded broker may need to do again.
    assert_sound(ledger, reference, committed, repeats=1 + len(workers[1].events("assigned")) - before)


def test_the_broker_is_unreachable_for_longer_than_every_timeout(stack, reference):
    broker, ledger = StrictBroker(stack), flow(stack)
    worker = stack.worker(broker=broker.addresses, broker_timeout=stack.settings.session_timeout + 1)
    committed = warm(ledger)
    broker.swallowing = True
    wait_for(lambda: broker.swallowed, "a write to be under way")
    broker.cut()
    broker.swallowing = False
    worker.wait_for(lambda: worker.metric("textshield_retries_total", target="broker") >= 2, "retries")
    assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
    broker.mend()
    worker.wait_ready()
    assert_sound(ledger, reference, committed, repeats=2)

    broker.cut()
    worker.wait_for(lambda: not worker.ready(), "an idle worker to notice")
    assert_stops_in_time(worker)


def test_triton_absent_at_start_then_frozen_then_killed_and_restarted(real_triton, stack, reference):
    port = free_port()
    stack.settings.grpc_port = port
    ledger, worker = flow(stack), stack.worker(triton=f"127.0.0.1:{port}", triton_timeout=3)

    def assert_waits():
        worker.wait_for(lambda: "is unavailable" in worker.get("/readyz")[1], "the worker to notice")
        sent = ledger.sent
        wait_for(lambda: ledger.sent > sent + 10 * BATCH, "a backlog")
        assert (worker.get("/readyz")[0], worker.get("/healthz")[0]) == (503, 200)
        assert len(ledger.verdicts) <= sent

    assert_waits()
    assert not worker.partitions()
    triton = stack.triton()
    committed = warm(ledger)

    freeze(triton)
    assert_waits()
    worker.wait_for(lambda: worker.metric("textshield_lag") > (IN_FLIGHT + 1) * BATCH, "the lag to show")
    triton.signal(signal.SIGCONT)
    worker.wait_ready()
    ledger.checkpoint()

    triton.kill()
    assert_waits()
    triton = stack.triton(flags=["--exit-timeout-secs=10"])  # its status is 1 if the models unload more slowly
    ledger.checkpoint()

    assert triton.stop() == 0
    assert_waits()
    triton = stack.triton()
    assert_sound(ledger, reference, committed)
    assert worker.metric("textshield_batch_size_bucket", le="64.0") == worker.metric("textshield_batch_size_count")

    # Only a comment's inference counts as a retry. The lag metric would not do: it may be two seconds old.
    freeze(triton)
    topics, retries = Topics(stack), worker.metric("textshield_retries_total", target="engine")
    written = topics.traffic.written()
    topics.write({"id": "held", "text": HARMLESS})
    topics.flush()
    worker.wait_for(lambda: worker.metric("textshield_retries_total", target="engine") > retries, "it to be held")
    assert_stops_in_time(worker)
    assert (topics.traffic.uncommitted(), topics.traffic.written()) == (1, written)
    triton.kill()


def test_a_triton_whose_backend_died_is_an_outage_not_a_flood_of_dead_letters(real_triton, stack, reference):
    triton = stack.triton()
    ledger, worker = flow(stack), stack.worker(triton_timeout=3)
    committed = warm(ledger)
    for backend in triton.descendants():
        backend.kill()
    worker.wait_for(lambda: worker.metric("textshield_retries_total", target="engine") >= 4, "retries")
    assert not worker.ready()
    triton.kill()
    stack.triton()
    assert_sound(ledger, reference, committed)


@pytest.mark.parametrize("engine", ["triton", "in process"])
def test_a_model_version_rolls_forward_and_back_under_traffic(engine, request, open_stack, repo_copy, renamed_repo):
    # The new version reads one character as another, so a verdict shows whose tables were used.
    old, staging = Repository.open(repo_copy).manifest.version, renamed_repo
    alter_ids(staging, "next", "贱", lambda ids: ids[ord("好")])
    moderators = {old: Moderator(repo_copy), "next": Moderator(staging)}
    stack = open_stack(model_repo=repo_copy)
    if engine == "triton":
        request.getfixturevalue("real_triton")
        stack.triton()
    ledger, worker = flow(stack), stack.worker()
    warm(ledger)

    # The manifest comes first, as when files reach a worker before they reach its engine.
    (repo_copy / "manifest.json").write_bytes((staging / "manifest.json").read_bytes())
    worker.wait_for(lambda: worker.metric("textshield_reload_failing", file="model"), "the missing model to be noticed")
    ledger.wait_for_more(20)
    add_version(staging, repo_copy, "next")
    worker.wait_for(lambda: ledger.models["next"] > 100, "the new version")
    assert not worker.metric("textshield_reload_failing")
    activate(repo_copy, old)
    before = ledger.models[old]
    worker.wait_for(lambda: ledger.models[old] > before + 100, "the old version")
    ledger.finish()

    assert (ledger.lost, ledger.dead, ledger.repeated) == (0, set(), {})
    assert ledger.wrong(*moderators.values()) == 0
    old_scores, new_scores = ([verdict.scores for verdict in each.check(TEXTS)] for each in moderators.values())
    assert old_scores != new_scores


def test_liveness_fails_when_the_agent_hangs(stack):
    hang = "import asyncio, textshield.workers.judge as j; j.Judge.judge = lambda *_: asyncio.Future()"
    worker = stack.worker(prelude=hang, stall_timeout=3)
    worker.wait_ready()
    worker.wait_for(lambda: worker.get("/healthz")[0] == 200, "an idle worker to be alive")
    Topics(stack).write({"id": 1, "text": HARMLESS})
    worker.wait_for(lambda: worker.get("/healthz")[0] == 503, "liveness to fail")
    worker.kill()  # it would wait out its drain
