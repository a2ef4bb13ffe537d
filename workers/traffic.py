"""A user's side of the topics: write comments, and read what the workers make of them."""

import time
from collections.abc import Iterable, Iterator
from itertools import cycle
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition

from ..schemas.records import encode
from ..schemas.settings import Settings
from .cluster import output_topics, security_protocol
from .processes import ProcessError

# Comments without a verdict stay within what one partition of the embedded broker keeps.
WINDOW_BYTES = 4_000_000
RECORD_BYTES = 60  # allowed for a record's key and framing


def librdkafka_options(settings: Settings) -> dict[str, Any]:
    options = {
        "bootstrap.servers": ",".join(settings.broker),
        "security.protocol": security_protocol(settings),
        "ssl.ca.location": settings.kafka_ca,
        "ssl.certificate.location": settings.kafka_cert,
        "ssl.key.location": settings.kafka_key,
        "sasl.mechanism": settings.sasl_mechanism,
        "sasl.username": settings.sasl_username,
        "sasl.password": settings.sasl_password and settings.sasl_password.get_secret_value(),
        "reconnect.backoff.max.ms": 500,
        "log_level": 2,
    }
    return {name: str(value) for name, value in options.items() if value is not None}


class Traffic:
    """Built on librdkafka, so it shares no Kafka code with the worker that it checks."""

    def __init__(self, settings: Settings, **producer: Any) -> None:
        self.settings = settings
        options = librdkafka_options(settings)
        producing = options | {"enable.idempotence": True, "message.max.bytes": 10_000_000} | producer
        self.producer = Producer(producing | {"linger.ms": 0})
        self._batching = Producer(producing | {"linger.ms": 20})
        topic = settings.topics[0]
        self._turns = cycle(self.producer.list_topics(topic, timeout=30).topics[topic].partitions)
        reading = {"enable.auto.commit": False, "fetch.wait.max.ms": int(settings.fetch_wait * 1000)}
        reading |= options | {"group.id": settings.group}  # which they never join
        # A consumer serves one thread at a time, and one that polls in a loop would starve the others.
        self._consumer, self._offsets = Consumer(reading), Consumer(reading)
        self._consumer.assign(self._partitions(output_topics(settings)))

    def _partitions(self, topics: list[str]) -> list[TopicPartition]:
        return [
            TopicPartition(topic, partition, OFFSET_BEGINNING)
            for topic in topics
            for partition in self._offsets.list_topics(topic, timeout=30).topics[topic].partitions
        ]

    def send(self, comments: Iterable[tuple[str, str]]) -> None:
        """Write (id, text) pairs, keyed by id, without waiting."""
        for id, text in comments:
            self.producer.produce(self.settings.topics[0], encode({"id": id, "text": text}), id)

    def send_batch(self, comments: Iterable[tuple[str, str]]) -> None:
        """Write them as one batch to the next partition, as Kafka's producer does with records that have no key.

        The embedded broker answers a fetch with one batch of each partition, so many small ones would queue up in it.
        """
        partition = next(self._turns)
        for id, text in comments:
            self._batching.produce(self.settings.topics[0], encode({"id": id, "text": text}), partition=partition)
        self._batching.flush(30)

    def stream(self, comments: Iterable[tuple[str, str] | None], seconds: float = 120) -> Iterator[list[Message]]:
        """Write comments with distinct ids as fast as verdicts come back, and yield the outputs as they arrive.

        None in place of a comment is a pause. This ends when every id has a verdict, and raises if none has come for
        so many seconds.
        """
        comments, more = iter(comments), True
        waiting: dict[bytes | None, int] = {}
        size, progress = 0, time.monotonic()
        topic, verdict_topic = self.settings.topics[0], self.settings.verdict_topic
        while more or waiting:
            if more and size < WINDOW_BYTES * 0.8:  # in bursts, which a producer batches well
                for comment in comments:
                    if comment is None:
                        break
                    key, value = comment[0].encode(), encode({"id": comment[0], "text": comment[1]})
                    self._batching.produce(topic, value, key)
                    waiting[key] = cost = len(value) + RECORD_BYTES
                    if (size := size + cost) >= WINDOW_BYTES:
                        break
                else:
                    more = False
                self._batching.poll(0)
            messages, before = self.receive(0.05), size
            size -= sum([waiting.pop(message.key(), 0) for message in messages if message.topic() == verdict_topic])
            if size < before or not waiting:
                progress = time.monotonic()
            elif time.monotonic() - progress > seconds:
                raise ProcessError(f"{len(waiting)} comments have had no verdict for {seconds:g} s")
            yield messages

    def receive(self, seconds: float) -> list[Message]:
        """The output records that have arrived, after waiting at most so long for the first."""
        first = self._consumer.poll(seconds)
        messages = [] if first is None else [first, *self._consumer.consume(10_000, 0)]
        return [message for message in messages if not message.error()]

    def uncommitted(self) -> int:
        """The lag of the workers' group, as an autoscaler sees it."""
        partitions = self._offsets.committed(self._partitions(self.settings.topics), 30)
        return sum(self._end(partition) - max(partition.offset, 0) for partition in partitions)

    def written(self) -> int:
        """How many records the output topics have received."""
        return sum(map(self._end, self._partitions(output_topics(self.settings))))

    def _end(self, partition: TopicPartition) -> int:
        return self._offsets.get_watermark_offsets(partition, 30)[1]

    def close(self) -> None:
        for producer in (self.producer, self._batching):
            producer.purge()
            producer.close()
        self._consumer.close()
        self._offsets.close()
