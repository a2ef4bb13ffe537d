"""Writes a chunk's outputs and returns only when the broker has acknowledged every one."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer
from aiokafka.errors import (
    CorruptRecordException,
    KafkaError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
    UnknownError,
)
from confluent_kafka import murmur2  # the Java client's key hash, in C; aiokafka's is in Python

from ..schemas.settings import Settings
from .chunks import abort
from .cluster import client_options
from .health import Health
from .metrics import Metrics

BATCH_BYTES = 256_000
RETRY_SECONDS = 0.5
TOO_LARGE = (MessageSizeTooLargeError, RecordListTooLargeError)
# A broker that says one of these objects to the records, and will do so again. INVALID_RECORD is unknown to aiokafka.
REFUSALS = (*TOO_LARGE, CorruptRecordException, UnknownError)


class Output(NamedTuple):
    topic: str
    key: bytes
    value: bytes
    headers: Sequence[tuple[str, bytes]]
    origin: Any


# What to send in place of an output that the broker refuses, given the broker's reason.
Replace = Callable[[Output, str], list[Output]]
Queues = defaultdict[tuple[str, int], list[Output]]


class Delivery:
    def __init__(self, settings: Settings, health: Health, metrics: Metrics) -> None:
        self._options = client_options(settings)
        self._timeout = settings.broker_timeout
        self._health, self._metrics = health, metrics
        self._producer: AIOKafkaProducer | None = None
        self._batch_bytes: defaultdict[str, int] = defaultdict(lambda: BATCH_BYTES)  # shrinks to what a topic takes

    async def send(self, outputs: list[Output], replace: Replace) -> None:
        """Outputs with one key keep their order. While the broker is away, this waits."""
        queues: Queues = defaultdict(list)
        most: dict[tuple[str, int], int] = {}  # records in the next batch, while a refused one is searched for
        while outputs or queues:
            self._health.beat()
            try:
                producer = await self._connect()
                await self._enqueue(producer, outputs, queues)
                outputs = []
            except (KafkaError, TimeoutError) as error:
                await self._retry(error)
                continue
            # One batch for each partition at a time, so that a retry cannot overtake.
            batches = {place: self._pack(producer, queue[: most.get(place)]) for place, queue in queues.items()}
            results = await asyncio.gather(*(self._write(producer, batch, *place) for place, batch in batches.items()))
            for (place, batch), error in zip(batches.items(), results, strict=True):
                queue, count = queues[place], batch.record_count()
                if error is None:
                    del queue[:count]
                elif isinstance(error, REFUSALS) and count > 1:
                    most[place] = count // 2
                    if isinstance(error, TOO_LARGE):
                        self._batch_bytes[place[0]] = batch.size() // 2
                elif isinstance(error, REFUSALS):
                    most.pop(place, None)
                    for output in replace(refused := queue.pop(0), type(error).__name__):
                        if output.topic == refused.topic:
                            queue.insert(0, output)
                        else:
                            outputs.append(output)
                if not queue:
                    del queues[place]
            if outages := [error for error in results if error and not isinstance(error, REFUSALS)]:
                await self._retry(outages[0])
            elif any(results):
                await self.close()
        self._health.recover("delivery")

    async def _connect(self) -> AIOKafkaProducer:
        if self._producer is None:
            self._producer = AIOKafkaProducer(
                **self._options, enable_idempotence=True, max_batch_size=BATCH_BYTES, metadata_max_age_ms=30_000
            )
            async with asyncio.timeout(self._timeout):
                await self._producer.start()
        return self._producer

    async def _enqueue(self, producer: AIOKafkaProducer, outputs: list[Output], queues: Queues) -> None:
        counts = {topic: len(await producer.partitions_for(topic)) for topic in {output.topic for output in outputs}}
        for output in outputs:
            queues[output.topic, murmur2(output.key, counts[output.topic])].append(output)

    def _pack(self, producer: AIOKafkaProducer, outputs: list[Output]) -> Any:
        """A batch of as many of the first outputs as fit; at least one."""
        batch = producer.create_batch()
        room = self._batch_bytes[outputs[0].topic]
        for _, key, value, headers, _ in outputs:
            if (room := room - len(value)) < 0 and batch.record_count():
                break
            if batch.append(timestamp=None, key=key, value=value, headers=headers) is None:
                break
        return batch

    async def _write(self, producer: AIOKafkaProducer, batch: Any, topic: str, partition: int) -> Exception | None:
        try:
            async with asyncio.timeout(self._timeout):
                await (await producer.send_batch(batch, topic, partition=partition))
        except (KafkaError, TimeoutError) as error:
            return error
        return None

    async def _retry(self, error: Exception) -> None:
        self._health.fail("delivery", f"cannot write to Kafka: {error!r}")
        self._metrics.retries.labels("broker").inc()
        await self.close()
        await asyncio.sleep(RETRY_SECONDS)

    async def close(self) -> None:
        """Also after any failed batch: it has used up sequence numbers, and the broker would refuse the next ones."""
        producer, self._producer = self._producer, None
        if producer is not None:
            await abort(producer)
