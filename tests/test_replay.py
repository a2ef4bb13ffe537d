"""`textshield decisions` and `textshield replay`, on topics that the tests fill as a worker would."""

import json
import subprocess
import sys
import time
from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from rig import HARMLESS, POISON, StrictBroker, Topics, certificate, configure, poison, server_tls, validator
from textshield.cli import main
from textshield.schemas.comment import Comment
from textshield.schemas.records import dead_letter, encode, review_record, verdict_record
from textshield.workers import history as history_module
from textshield.workers.history import Extent, History, Offsets, Window
from textshield.workers.processes import wait_for
from textshield.workers.stack import environment
from textshield.workers.tally import Tally
from textshield.workers.traffic import librdkafka_options

DENIED = "请人工看看"
INSULT = "你这个贱人，赶紧滚出去"
HOUR = 3_600_000


class Bench:
    """Writes to any topic, and runs commands in this process with the stack's settings."""

    def __init__(self, stack, monkeypatch, capfd):
        self.stack, self.settings, self._monkeypatch, self._capfd = stack, stack.settings, monkeypatch, capfd
        self.options = librdkafka_options(self.settings)
        self.producer = Producer(self.options | {"linger.ms": 0})
        for topic in stack.topics:
            self.producer.list_topics(topic, timeout=30)
        stack.callback(self.producer.close)
        self.input = self.settings.topics[0]

    def write(self, topic, value, key=None, partition=0, **options):
        """Returns the record's `source`."""
        written = []
        value = encode(value) if isinstance(value, dict) else value
        options |= {"partition": partition, "on_delivery": lambda _, message: written.append(message)}
        self.producer.produce(topic, value, key, **options)
        assert self.producer.flush(60) == 0 and written[0].error() is None
        return {"topic": topic, "partition": partition, "offset": written[0].offset()}

    def fail(self, value, cause="inference_failed", id=None, size=10_000, source=None, **options):
        """A record on the input, unless `source` is given, and its dead letter."""
        value = encode(value) if isinstance(value, dict) else value
        source = source or self.write(self.input, value, **options)
        letter = dead_letter(id, cause, "", source, options.get("key"), value, size)
        self.write(self.settings.dead_letter_topic, letter)
        return source

    def run(self, *arguments, status=0, **changes):
        with self._monkeypatch.context() as patch:
            for name, value in environment(self.settings.model_copy(update=changes)).items():
                patch.setenv(name, value)
            patch.setenv("COLUMNS", "200")
            result = main(list(map(str, arguments)))
        printed = self._capfd.readouterr()
        assert result == status, printed
        return printed

    def report(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).out)

    def counts(self, *arguments, **options):
        return {name: count for name, count in self.report(*arguments, **options)["counts"].items() if count}

    def records(self, topic):
        with History(self.settings, Tally()) as history:
            return [record for batch in history.read(history.extent([topic])) for record in batch]

    def state(self):
        """Every topic's ends, and the workers' offsets in each."""
        with closing(Consumer(self.options | {"group.id": self.settings.group, "enable.auto.commit": False})) as client:
            places = [TopicPartition(topic, number) for topic in self.stack.topics for number in range(4)]
            found = client.committed(places, 30)
            offsets = {(at.topic, at.partition): (max(at.offset, 0), client.get_watermark_offsets(at)) for at in found}
            return set(client.list_topics(timeout=30).topics), offsets


@pytest.fixture
def bench(open_stack, monkeypatch, capfd):
    return Bench(open_stack(fetch_wait=0.01), monkeypatch, capfd)


@pytest.fixture
def strict(tmp_path):
    (path := tmp_path / "strict.toml").write_text(f'format_version = 1\n[[deny]]\nterms = ["{DENIED}"]\n')
    return path


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_beside_a_live_worker_only_a_redrive_writes_and_only_once(bench, repo_copy, strict, tmp_path):
    stack = bench.stack
    poison(repo_copy)
    topics, worker = Topics(stack), stack.worker(model_repo=repo_copy)
    for id, text in {"fine": HARMLESS, "denied": DENIED, "poison": HARMLESS + POISON}.items():
        bench.write(bench.input, {"id": id, "text": text}, id)
    topics.settle(worker)
    review = topics.by_id("review")["poison"]
    decision = {"schema_version": 1, "id": "poison", "labels": [], "source": review["source"]}
    validator("decision").validate(decision)
    bench.write(bench.settings.decision_topic, decision)
    before, assignments = bench.state(), worker.events("assigned")
    assert before[1][bench.input, 0] == (3, (0, 3))

    bench.run("replay", "--policy", strict, "--output", tmp_path / "changes")
    changes = {change["id"]: change for change in lines(tmp_path / "changes")}
    assert changes.keys() == {"denied", "poison"}
    assert (changes["denied"]["after"]["action"], changes["poison"]["before"]["reason"]) == ("block", "error")
    assert bench.counts("decisions", "--output", tmp_path / "rows")["written"] == 1
    assert bench.counts("replay", "--redrive", "--dry-run") == {"letters": 1, "would_send": 1}
    assert (bench.state(), worker.events("assigned")) == (before, assignments)

    assert bench.counts("replay", "--redrive") == {"letters": 1, "sent": 1}
    topics.settle(worker)  # which still fails on it
    assert bench.counts("replay", "--redrive") == {"letters": 2, "already_sent": 1, "failed_again": 1}
    assert worker.stop() == 0
    assert bench.counts("replay", "--redrive", "--again") == {"letters": 2, "already_sent": 1, "sent": 1}
    assert bench.counts("replay", "--redrive", "--again") == {"letters": 2, "already_sent": 2}
    assert [record.key for record in bench.records(bench.input)] == [b"fine", b"denied", *[b"poison"] * 3]


def test_every_decision_is_a_row_or_is_counted(bench, reference, tmp_path):
    settings, verdict, offsets = bench.settings, reference.unjudged("error", "zh"), iter(range(99))

    def review(id, text, characters=99, source=None):
        source = source or {"topic": "comments", "partition": 0, "offset": next(offsets)}
        bench.write(settings.review_topic, review_record(Comment(id, text, "zh", "chat"), verdict, source, characters))
        return source

    def decide(id, labels, source=None, **options):
        decision = {"schema_version": 1, "id": id, "labels": labels, "source": source, "reviewer": "r-7"}
        bench.write(settings.decision_topic, decision, **options)

    review("changed", "one", source=review("changed", "one", characters=2))  # a repeat, which is whole this time
    decide("changed", ["spam"], timestamp=9000)
    decide("changed", ["scam", "abuse", "scam"], timestamp=1000)  # in one partition the offset counts
    review("split", "two")
    decide("split", [], partition=1, timestamp=2000)
    decide("split", ["spam"], partition=2, timestamp=1000)
    first, second = review("edited", "old"), review("edited", "new\ud83d")
    decide("edited", ["abuse"], first), decide("edited", [], second), decide("edited", ["spam"])
    decide("edited", ["spam"], first | {"offset": 98})
    review(str(2**70), "resent"), review(str(2**70), "resent"), decide(2**70, [])
    review("cut", "a long text", characters=6), decide("cut", ["abuse"])
    review("empty", ""), decide("empty", [])
    review("undecided", "text"), decide("unknown", [])
    review("withdrawn", "text"), decide("withdrawn", []), bench.write(settings.decision_topic, None, "withdrawn")
    review("erased", "text"), decide("erased", []), bench.write(settings.review_topic, None, "erased")
    for broken in (b"{secret", b"[" * 9999, b"\xff", {"id": "a", "labels": []}, {"schema_version": 2, "id": "a"}):
        bench.write(settings.decision_topic, broken)
    decide("split", "secret")
    bench.write(settings.review_topic, b"secret")

    output, details = tmp_path / "rows.jsonl", tmp_path / "details.jsonl"
    report = bench.report("decisions", "--output", output, "--details", details)
    assert lines(output) == [
        {"id": id, "text": text, "lang": "zh", "scene": "chat", "labels": labels}
        for id, text, labels in [
            (str(2**70), "resent", []),
            ("changed", "one", ["abuse", "scam"]),
            ("edited", "old", ["abuse"]),
            ("edited", "new\ud83d", []),
            ("split", "two", []),
        ]
    ]
    counts = report["counts"]
    left_out = dict(overruled=2, withdrawn=1, no_review=3, ambiguous=1, truncated=1, no_text=1, unreadable=6)
    assert left_out.items() <= counts.items() and counts["decisions"] == counts["written"] + sum(left_out.values())
    assert (counts["undecided"], counts["repeated_reviews"], counts["unreadable_review"]) == (2, 1, 1)
    assert (report["clean"], report["labels"]) == (3, {"abuse": 2, "scam": 1})
    assert len({line["where"] for line in lines(details)}) == sum(left_out.values()) + 1
    assert "secret" not in details.read_text()

    kept = output.read_bytes()
    assert "exists; give --force" in bench.run("decisions", "--output", output, status=1).err
    assert "no decision gave" in bench.run("decisions", "--output", output, "--force", "--offsets", "3:", status=1).err
    assert "missing topics" in bench.run("decisions", "--output", output, "--force", review_topic="no", status=1).err
    assert output.read_bytes() == kept and {path.name for path in tmp_path.iterdir()} == {output.name, details.name}
    assert "6  written" in bench.run("decisions", "--output", output, "--force", "--keep-truncated").out


def test_a_range_is_compared_with_the_last_published_verdicts_or_a_baseline(bench, reference, strict, tmp_path):
    now, (passed, blocked) = int(time.time() * 1000), reference.check([HARMLESS, INSULT])
    hostile = f"[red]{DENIED}\x1b[2J\u202e"

    def publish(id, text, *verdicts, age=0):
        source = bench.write(bench.input, {"id": id, "text": text}, timestamp=now - age * HOUR)
        for verdict in verdicts:
            bench.write(bench.settings.verdict_topic, verdict_record(id, verdict, source))

    publish("old", hostile, passed, age=50)
    publish("stamped in the future", HARMLESS, passed, age=-50)
    publish("freed", HARMLESS, blocked, age=5)
    publish("repeated", HARMLESS, blocked, passed, age=5)
    publish("pending", DENIED)
    bench.write(bench.input, b"{"), bench.write(bench.input, None, "gone")
    bench.write(bench.settings.verdict_topic, b"{}")

    report = bench.report("replay", "--policy", strict)
    expected = dict(records=7, changed=2, unchanged=2, no_verdict=1, unreadable=1, tombstones=1, unreadable_verdict=1)
    assert expected.items() <= report["counts"].items()
    assert {(each["before"], each["after"]) for each in report["transitions"]} == {("pass", "block"), ("block", "pass")}
    assert report["before"] == report["after"] == {"pass": 3, "review": 0, "block": 1}
    shown = bench.run("replay", "--policy", strict).out
    assert "pass → block: 1" in shown and f"[red]{DENIED}·[2J·" in shown and "\x1b" not in shown

    assert bench.counts("replay", "--since", "1d", "--until", "1h")["records"] == 2
    assert bench.counts("replay", "--offsets", f"{bench.input}/0:1-2")["records"] == 2
    counts = bench.counts("replay", "--against", "baseline", "--policy", strict, "--offsets", "0:4")
    assert counts == {"records": 1, "changed": 1}
    assert "no comment could be compared" in bench.run("replay", "--offsets", "3:", status=1).err


def test_a_file_is_compared_with_a_baseline_without_the_train_extra(strict, tmp_path):
    (path := tmp_path / "in.csv").write_text(f"Text;id\n{HARMLESS};a\n{DENIED};b\n", encoding="gb18030")
    code = "import sys; from textshield import cli; sys.modules.update(dict.fromkeys(cli.TRAINING_PACKAGES));"
    code += "import textshield.cli.decisions, textshield.workers.redrive; sys.exit(cli.main())"
    flags = "--input", path, "--baseline-policy", strict, "--output", tmp_path / "out", "--encoding", "gb18030"
    subprocess.run([sys.executable, "-P", "-c", code, "replay", *flags], check=True)
    [change] = lines(tmp_path / "out")
    assert (change["where"], change["id"], change["before"]["reason"]) == ("line 3", "b", "deny_term")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dry-run", "needs --redrive"),
        ("--redrive --policy p.toml", "does not go with --redrive"),
        ("--input a --since 1h", "is for a topic"),
        ("--input a --against published", "does not go with --against published"),
        ("--input a --output a --force", "named twice"),
        ("--against baseline", "the candidate is the baseline"),
        ("--since 1h --until 2h", "must be before"),
        ("--offsets 9:0-5", "not among those of"),
        ("--offsets 0-5 --offsets 1:7", "/1 twice"),
        ("--output .", "is no file"),
    ],
)
def test_a_request_that_cannot_be_meant_is_named(bench, flags, cause):
    assert cause in bench.run("replay", *flags.split(), status=1).err


def test_a_redrive_sends_only_what_is_safe_and_can_succeed(bench, tmp_path):
    def comment(id, text=HARMLESS):
        return {"id": id, "text": text}

    long, headers = comment("cut", "长" * 5000), [("traceparent", b"00-abc"), ("flag", None)]
    source = bench.fail(long, "output_refused", size=20, key=b"k", headers=headers, partition=2)
    bench.fail(long, "output_refused", size=20, key=b"k", source=source)
    bench.fail({"id": "nested", "body": HARMLESS}, "missing_field")
    bench.fail(comment("edited")), bench.write(bench.input, comment("edited", INSULT))
    bench.fail(comment("deleted")), bench.write(bench.input, None, "deleted")
    other = bench.write(bench.input, comment("other"), partition=1)  # as on a topic that was made anew
    bench.fail(comment("gone"), source=other)
    bench.fail(comment("lost"), size=5, source=other | {"offset": 77})
    bench.fail(comment("foreign"), source=other | {"topic": bench.settings.verdict_topic})
    bench.write(bench.settings.dead_letter_topic, b"junk")

    rest = dict(letters=9, repeated=1, replaced=2, incomplete=1, other_topic=1, unreadable=1)
    counts = bench.counts("replay", "--redrive", "--details", tmp_path / "details")
    assert counts == rest | dict(sent=1, would_fail=1, source_gone=1) and len(lines(tmp_path / "details")) == 9
    original, copy = [record for record in bench.records(bench.input) if record.partition == 2]
    assert (copy.key, copy.value) == (original.key, original.value) == (b"k", encode(long))
    assert list(copy.headers) == [*headers, ("textshield-redrive", f"{bench.input}/2/0".encode())]

    counts = bench.counts("replay", "--redrive", "--cause", "missing_field", text_field="body")
    assert counts == dict(letters=9, sent=1, other_cause=7, unreadable=1)
    assert bench.counts("replay", "--redrive", "--expired") == rest | dict(sent=1, already_sent=2)
    assert bench.counts("replay", "--redrive", "--expired", "--again") == rest | dict(already_sent=3)
    assert not bench.records(bench.settings.verdict_topic)


def test_with_mutual_tls_and_sasl_and_a_record_that_the_broker_refuses(bench, tmp_path):
    server, client = certificate(tmp_path, "server"), certificate(tmp_path, "client")
    broker = StrictBroker(bench.stack, server_tls(server, client[0]), login=("moderator", "horse"))
    secure = {"broker": broker.addresses, "kafka_ca": server[0], "kafka_cert": client[0], "kafka_key": client[1]}
    secure |= {"sasl_mechanism": "PLAIN", "sasl_username": "moderator", "sasl_password": "horse"}
    for id, text in enumerate([HARMLESS, "".join(map(chr, range(0x4E00, 0x6E00))), HARMLESS]):
        bench.fail({"id": id, "text": text})
    broker.limit(bench.input, 5000)
    assert bench.counts("replay", "--redrive", status=1, **secure) == dict(letters=3, sent=2, refused=1)
    assert "refused the credentials" in bench.run("replay", status=1, **secure | {"sasl_password": "cow"}).err


def test_reading_ends_where_the_topic_ended_at_the_start_and_a_lost_broker_is_an_error(bench):
    bench.write(bench.input, b"before")
    broker = StrictBroker(bench.stack)
    settings = bench.settings.model_copy(update={"broker": broker.addresses})
    with History(settings, Tally()) as history:
        extent = history.extent([bench.input])
        bench.write(bench.input, b"after")
        assert [record.value for batch in history.read(extent) for record in batch] == [b"before"]
        beyond = history.read(Extent({history_module.TopicPartition(bench.input, 0): range(99)}))
        next(beyond)
        broker.cut()
        settings.broker_timeout = 0
        with pytest.raises(history_module.ClusterError, match="nothing could be read at"):
            list(beyond)


def test_offsets_that_kafka_deletes_before_they_are_read_are_reported(bench):
    if bench.stack.admin is not None:
        pytest.skip("this needs the embedded broker's limit of 5 MB")
    bench.write(bench.input, b"first")
    with History(bench.settings, tally := Tally()) as history:
        extent = history.extent([bench.input])
        for _ in range(8):
            bench.write(bench.input, bytes(900_000))
        assert not list(history.read(extent)) and tally.counts == {"expired_range": 1}
    assert bench.counts("replay", "--offsets", "0:0-0", status=1) == {"expired_range": 1}


def test_a_partition_ends_after_many_records_past_the_end_time(bench, monkeypatch):
    monkeypatch.setattr(history_module, "LATE_RECORDS", 2)
    for stamp in (1, 9, 2, 9, 9, 3):
        bench.write(bench.input, b"", timestamp=stamp)
    with History(bench.settings, Tally()) as history:
        batches = history.read(history.extent([bench.input], Window(until=5)))
        assert [record.timestamp for batch in batches for record in batch] == [1, 2]


def test_aborted_transactions_are_left_out_and_an_open_one_is_named(real_kafka, bench):
    producer = Producer(bench.options | {"transactional.id": bench.settings.group})
    producer.init_transactions(60)
    for value, end in ((b"kept", producer.commit_transaction), (b"aborted", producer.abort_transaction), (b"", None)):
        producer.begin_transaction()
        producer.produce(bench.input, value, partition=0)
        producer.flush(60)
        if end:
            end(60)
    assert "still open" in bench.run("replay", status=1, broker_timeout=2).err
    producer.abort_transaction(60)
    assert [record.value for record in bench.records(bench.input)] == [b"kept"]


def test_a_time_is_looked_up_and_a_range_may_end_in_a_gap_left_by_compaction(real_kafka, bench):
    def offsets(window):
        with History(bench.settings, Tally()) as history:
            extent = history.extent([bench.input], window)
            return sum(map(len, extent.ranges.values())), [record.offset for b in history.read(extent) for record in b]

    def compacted():
        bench.write(bench.input, b"", "roll")  # closes the segment
        return offsets(Window(offsets=[Offsets(None, 0, 0, 3)])) == (3, [0])

    now = int(time.time() * 1000)
    for number, key in enumerate(["kept", *["edited"] * 4]):
        bench.write(bench.input, b"", key, timestamp=now - 9 + number)
    assert (offsets(Window(since=now - 6)), offsets(Window(since=now))) == ((2, [3, 4]), (0, []))
    configure(
        bench.stack, bench.input, {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0}
    )
    wait_for(compacted, "the log cleaner")
