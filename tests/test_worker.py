"""A real worker process between real topics: records in, records out."""

import json
from base64 import b64decode
from contextlib import closing
from dataclasses import asdict

import pytest
from aiokafka.partitioner import DefaultPartitioner
from confluent_kafka import Consumer, Producer, TopicPartition
from rig import HARMLESS, POISON, TEXTS, StrictBroker, Topics, configure, poison
from textshield.models import MAX_CHARACTERS
from textshield.workers.processes import wait_for
from textshield.workers.traffic import librdkafka_options

DENY = 'format_version = 1\n[[deny]]\nterms = ["请人工看看"]\naction = "review"\n'


@pytest.fixture
def review_policy(tmp_path):
    (path := tmp_path / "policy.toml").write_text(DENY)
    return path


def test_comments_get_the_verdicts_of_the_python_api_with_keys_headers_and_metrics(stack, reference):
    topics, worker = Topics(stack), stack.worker(log_level="debug")
    headers = [("traceparent", b"00-abc-01"), ("authorization", b"secret"), ("Faust-Ag-ReplyTo", b"elsewhere")]
    for number, text in enumerate(TEXTS):
        topics.write({"id": f"c-{number}", "text": text}, headers=headers, partition=1)
    topics.write(None, key="deleted", partition=1)
    topics.settle(worker)

    verdicts, reviews = topics.by_id("verdict"), topics.by_id("review")
    assert len(topics.records["verdict"]) == len(TEXTS)
    for number, (text, expected) in enumerate(zip(TEXTS, map(asdict, reference.check(TEXTS)), strict=True)):
        id, corrected = f"c-{number}", expected.pop("corrected")
        source = {"topic": stack.settings.topics[0], "partition": 1, "offset": number}
        assert verdicts[id] == {"schema_version": 1, "id": id, **expected, "source": source}
        review = verdicts[id] | {"text": text, "corrected": corrected, "scene": None, "truncated": False}
        assert reviews.get(id) == (review if expected["action"] == "review" else None)
    assert {verdict["action"] for verdict in verdicts.values()} == {"pass", "review", "block"}
    assert not topics.records["dead-letter"]
    for message in topics.messages["verdict"] + topics.messages["review"]:
        assert message.key().decode() == json.loads(message.value())["id"]
        assert message.partition() == DefaultPartitioner()(message.key(), [0, 1, 2, 3], [])
        assert message.headers() == headers[:1]

    blocked = sum(verdict["action"] == "block" for verdict in verdicts.values())
    assert worker.metric("textshield_verdicts_total", action="block") == blocked
    assert worker.metric("textshield_latency_seconds_count") == len(TEXTS)
    assert worker.metric("textshield_batch_size_sum") == len(TEXTS) + 1
    assert worker.metric("textshield_tombstones_total") == 1
    assert worker.get("/healthz")[0] == worker.get("/readyz")[0] == 200
    assert worker.events("listening")[0]["host"] == "127.0.0.1"
    assert worker.stop() == 0
    log = json.dumps([json.loads(line) for line in worker.output().splitlines()], ensure_ascii=False)
    assert not any(text in log for text in TEXTS if text)


def test_bad_records_become_dead_letters_and_their_batch_mates_go_on(open_stack, repo_copy, review_policy):
    poison(repo_copy)
    stack = open_stack(model_repo=repo_copy, policy=review_policy)
    topics = Topics(stack)
    bad = [  # value, key, cause, and the id and reason of the review that it must still get
        (b'{"id": "a", "text": "secret', None, "invalid_json", None, None),
        (b"", b"by-key", "invalid_json", "by-key", "unreadable"),
        (b'{"id": "utf", "text": "\xff\xfe"}', None, "invalid_utf8", "utf", "unreadable"),
        (b'{"id": "typed", "text": ["secret"]}', None, "wrong_type", "typed", "unreadable"),
        (b'{"id": "bare"}', None, "missing_field", "bare", "unreadable"),
        (b'{"text": "secret"}', None, "missing_field", None, None),
        (b"[" * 100_000, None, "too_deep", None, None),
        (b'{"id": "long", "text": "%s"}' % (b"x" * 900_000), None, "too_long", "long", "too_long"),
        (json.dumps({"id": "poison", "text": f"好{POISON}"}).encode(), None, "inference_failed", "poison", "error"),
    ]
    for number, (value, key, *_) in enumerate(bad):
        topics.write(value, key, partition=0)
        topics.write({"id": number, "text": HARMLESS}, partition=0)
    topics.write({"id": "cut", "text": "请人工看看\ud83d"}, partition=0)
    topics.settle(worker := stack.worker())

    verdicts, reviews = topics.by_id("verdict"), topics.by_id("review")
    letters = {letter["source"]["offset"]: letter for letter in topics.records["dead-letter"]}
    assert len(topics.records["dead-letter"]) == len(bad)
    for number, (value, _, cause, id, reason) in enumerate(bad):
        letter = letters[2 * number]
        assert (letter["cause"], letter["id"], letter["value_bytes"]) == (cause, id, len(value))
        assert value.startswith(kept := b64decode(letter["value_base64"]))
        assert letter["truncated"] == (kept != value) == (id == "long")
        assert verdicts[str(number)]["action"] == "pass"
        if id:
            assert (verdicts[id]["action"], reviews[id]["reason"]) == ("review", reason)
    assert reviews["long"]["truncated"] and len(reviews["long"]["text"]) == MAX_CHARACTERS
    assert reviews["cut"]["text"] == "请人工看看\ud83d"
    assert worker.metric("textshield_dead_letters_total", cause="missing_field") == 2
    assert "secret" not in worker.output()


def test_an_output_that_the_broker_refuses_is_replaced_and_its_batch_mates_go_on(open_stack, review_policy):
    stack = open_stack(policy=review_policy)
    broker, topics, settings = StrictBroker(stack), Topics(stack), stack.settings
    for topic in (settings.verdict_topic, settings.review_topic, settings.dead_letter_topic):
        broker.limit(topic, 5000)
    for number in range(200):
        topics.write({"id": number, "text": HARMLESS}, partition=0)
        if number == 100:
            topics.write({"id": "verdict", "text": HARMLESS}, headers=[("baggage", b"x" * 6000)], partition=0)
            topics.write({"id": "review", "text": "请人工看看" + "。" * 3000}, partition=0)
            topics.write(b"x" * 20_000, partition=0)
    topics.settle(stack.worker(broker=broker.addresses))

    verdicts, reviews, letters = (topics.by_id(kind) for kind in ("verdict", "review", "dead-letter"))
    assert len(topics.records["verdict"]) == 202
    assert all(verdicts[str(number)]["action"] == "pass" for number in range(200))
    assert (verdicts["verdict"]["action"], reviews["verdict"]["reason"]) == ("review", "error")
    assert reviews["review"]["truncated"] and reviews["review"]["text"].startswith("请人工看看")
    assert letters["verdict"]["cause"] == letters["review"]["cause"] == "output_refused"
    assert letters[None]["truncated"] and 1000 < len(b64decode(letters[None]["value_base64"])) < 5000


def test_a_topic_that_refuses_everything_stops_the_worker_before_it_commits(stack):
    broker, topics = StrictBroker(stack), Topics(stack)
    broker.limit(stack.settings.verdict_topic, 100)
    topics.write({"id": 1, "text": HARMLESS})
    worker = stack.worker(broker=broker.addresses)
    assert worker.process.wait(120) == 1
    assert "verdicts refuses even a record of" in worker.output().splitlines()[-1]
    assert topics.traffic.uncommitted() == 1


def test_several_topics_nested_fields_and_every_compression(open_stack):
    fields = {"id_field": "meta.n", "text_field": "body.text", "lang_field": "meta.lang", "scene_field": "room"}
    stack = open_stack(topics=["posts", "replies"], verdict_topic="out", **fields)
    topics, worker = Topics(stack), stack.worker()
    codecs = ("gzip", "snappy", "lz4", "zstd")
    for number, codec in enumerate(codecs):
        compressing = Topics(stack, **{"compression.type": codec})
        compressing.write({"body": {"text": HARMLESS * 20}}, key=codec, topic=number % 2)
        compressing.flush()
    topics.write({"meta": {"n": 2**70, "lang": "fr-CA"}, "body": {"text": "Bonjour"}, "room": "chat"}, topic=1)
    topics.settle(worker)

    verdicts = topics.by_id("verdict")
    assert [verdicts[codec]["source"]["topic"] for codec in codecs] == stack.settings.topics * 2
    assert all(verdicts[codec]["scores"] for codec in codecs)
    review = topics.by_id("review")[str(2**70)]
    assert (review["lang"], review["scene"], review["reason"]) == ("fr", "chat", "unsupported_language")


def test_verdicts_for_one_id_keep_their_order_when_a_slow_chunk_is_followed_by_a_quick_one(open_stack):
    stack = open_stack(batch_size=1)
    topics = Topics(stack)
    for number in range(20):
        topics.write({"id": "edited", "text": HARMLESS * (1 if number % 2 else 500)}, key="edited")
    topics.settle(stack.worker())
    assert [verdict["source"]["offset"] for verdict in topics.records["verdict"]] == list(range(20))


def test_aborted_transactions_are_not_judged_and_their_markers_leave_no_lag(real_kafka, stack):
    topics, worker = Topics(stack), stack.worker()
    producer = Producer(librdkafka_options(stack.settings) | {"transactional.id": stack.settings.group})
    producer.init_transactions(60)
    for id, end in (("first", producer.commit_transaction), ("aborted", producer.abort_transaction)) * 2:
        producer.begin_transaction()
        producer.produce(stack.settings.topics[0], json.dumps({"id": id, "text": HARMLESS}), partition=0)
        producer.flush(60)
        end(60)
    topics.settle(worker)
    assert [verdict["id"] for verdict in topics.records["verdict"]] == ["first", "first"]


def test_gaps_in_a_compacted_topic_do_not_stall_commits(real_kafka, stack):
    topics, topic = Topics(stack), stack.settings.topics[0]
    configure(stack, topic, {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0})
    for id in ["kept", *["edited"] * 50, "last"]:
        topics.write({"id": id, "text": HARMLESS}, key=id, partition=0)

    def compacted():
        topics.write({"id": "roll", "text": HARMLESS}, key="roll", partition=0)  # closes the segment
        topics.flush()
        return second_offset(stack) > 1

    wait_for(compacted, "the log cleaner")
    topics.settle(stack.worker())
    ids = [verdict["id"] for verdict in topics.records["verdict"]]
    assert {"kept", "edited", "last"} <= set(ids) and ids.count("edited") < 50


def second_offset(stack):
    consumer = Consumer(librdkafka_options(stack.settings) | {"group.id": "unused", "enable.auto.commit": False})
    consumer.assign([TopicPartition(stack.settings.topics[0], 0, 1)])
    with closing(consumer):
        return consumer.poll(60).offset()
