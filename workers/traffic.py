"""A user's side of the topics: write comments, and read what the workers make of them."""

import uuid
from collections.abc import Iterable
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, Producer, TopicPartition

from ..schemas.records import encode
from ..schemas.settings import Settings
from .cluster import output_topics, security_protocol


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
        producing = {"enable.idempotence": True, "linger.ms": 20, "message.max.bytes": 10_000_000}
        self.producer = Producer(options | producing | producer)
        self.producer.list_topics(settings.topics[0], timeout=30)
        reading = {"enable.auto.commit": False, "fetch.wait.max.ms": int(settings.fetch_wait * 1000)}
        self._consumer = Consumer(options | reading | {"group.id": f"{settings.group}-{uuid.uuid4().hex}"})
        self._consumer.assign(
            [
                TopicPartition(topic, partition, OFFSET_BEGINNING)
                for topic in output_topics(settings)
                for partition in self._consumer.list_topics(topic, timeout=30).topics[topic].partitions
            ]
        )

    def send(self, comments: Iterable[tuple[str, str]]) -> None:
        """Write (id, text) pairs, keyed by id, without waiting."""
        for id, text in comments:
            self.producer.produce(self.settings.topics[0], encode({"id": id, "text": text}), id)

    def receive(self, seconds: float) -> list[Message]:
        """The output records that have arrived, after waiting at most so long for the first."""
        first = self._consumer.poll(seconds)
        messages = [] if first is None else [first, *self._consumer.consume(100_000, 0)]
        return [message for message in messages if not message.error()]

    def close(self) -> None:
        self.producer.purge()
        self.producer.close()
        self._consumer.close()
