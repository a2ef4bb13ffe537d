"""A Faust app whose events are chunks of records, committed only once their outputs are delivered.

Faust spends about 200 µs on an event and acknowledges it whether or not the agent succeeded. So here an event is a
whole chunk, and offsets are kept in this file. Everything that touches private parts of Faust or aiokafka is here.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, cast

import faust
import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError, KafkaError
from faust.serializers.codecs import Codec
from faust.tables import TableManager
from faust.transport.consumer import ensure_TPset
from faust.transport.drivers.aiokafka import Consumer
from faust.types import TP, ConsumerMessage
from mode import Service

from ..schemas.settings import Settings
from .cluster import ClusterError, client_options
from .health import Health
from .metrics import Metrics

log = structlog.get_logger(__name__)
FAUST_LOG = logging.getLogger("faust")  # else the subclasses would log each step of starting under our name

# While one chunk is with the engine or the broker, the next is decoded. More would only make chunks smaller.
IN_FLIGHT = 2
# Long comments end a chunk early, which bounds memory and the time that a drain takes.
CHUNK_BYTES = 1_500_000
FETCH_BYTES = 8_000_000
RECORDS_AT_ONCE = 64
COMMIT_SECONDS = 0.2
LAG_SECONDS = 2
DRAIN_SECONDS = 6
LAST_COMMIT_SECONDS = 1.5
ABORT_SECONDS = 0.3
JOIN_RETRIES = 10

Offsets = dict[TopicPartition, int]


@dataclass(eq=False)
class Chunk:
    """Records of any partitions, each partition's in order."""

    records: list[ConsumerRecord]
    offsets: Offsets  # where to resume after this chunk and all before it; past gaps and transaction markers
    oldest: asyncio.Event = field(default_factory=asyncio.Event)  # set once every earlier chunk is delivered
    task: asyncio.Task[None] | None = None


Process = Callable[[Chunk], Coroutine[Any, Any, None]]


class ChunkApp(faust.App):
    """Awaits `process` for each chunk. That must deliver the chunk's outputs, and not before `chunk.oldest` is set."""

    logger = FAUST_LOG

    class BootStrategy(faust.App.BootStrategy):  # pyright: ignore[reportIncompatibleVariableOverride]
        enable_kafka_producer = False  # it ignores failed sends; see delivery.py

    def __init__(
        self, settings: Settings, health: Health, metrics: Metrics, process: Process, batch_size: Callable[[], int]
    ) -> None:
        self.batch_size = batch_size
        super().__init__(
            "textshield",
            broker="kafka://unused",  # `_Client` makes the connection
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            TableManager=_NoTables,
        )
        self.settings, self.health, self.metrics = settings, health, metrics
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

        @self.agent(self.topic(*settings.topics, value_serializer=_Unchanged(), acks=False), name="moderate")
        async def moderate(chunks: Any) -> None:
            async for chunk in chunks:
                self.chunks.run(chunk, process)

    @property
    def chunks(self) -> "ChunkConsumer":
        consumer: Any = self.consumer
        return consumer

    def fail(self, error: BaseException) -> None:
        """End the worker. Faust's own way, a restart in place, leaves commits stuck."""
        if not self.failure.done():
            self.failure.set_exception(error)

    async def crash(self, reason: BaseException) -> None:
        self.fail(reason)

    def _create_directories(self) -> None:
        """There are no tables, so workers need no folder, and cannot clash over one."""

    def _new_consumer(self) -> Any:
        return ChunkConsumer(
            self.transport,
            callback=self.topics.on_message,
            on_partitions_revoked=self._on_partitions_revoked,
            on_partitions_assigned=self._on_partitions_assigned,
            loop=self.loop,
            beacon=self.beacon,
        )

    def _on_rebalance_when_stopped(self) -> None:
        """Faust would close the connections here, before the group is left."""


class _NoTables(TableManager):
    logger = FAUST_LOG

    async def sleep(self, *_: Any, **__: Any) -> None:
        """Faust would put off joining the group for a second, in case tables are still to be declared."""


class _Unchanged(Codec):
    """Records are decoded by the pipeline. Faust would stall for good on one that is malformed."""

    def _loads(self, s: Any) -> Any:
        return s


class _Client(Service, ConsumerRebalanceListener):
    """Stands in for Faust's consumer thread, whose hand-overs would wait for the GIL, on the main event loop."""

    logger = FAUST_LOG

    def __init__(self, consumer: "ChunkConsumer") -> None:
        super().__init__(loop=consumer.loop, beacon=consumer.beacon)
        self._consumer = consumer
        settings = consumer.app.settings
        self.kafka = AIOKafkaConsumer(
            **client_options(settings),
            group_id=settings.group,
            enable_auto_commit=False,
            auto_offset_reset=settings.start_from,
            isolation_level="read_committed",
            fetch_max_bytes=FETCH_BYTES,
            fetch_max_wait_ms=int(settings.fetch_wait * 1000),
            session_timeout_ms=int(settings.session_timeout * 1000),
            heartbeat_interval_ms=int(settings.session_timeout * 100),
            rebalance_timeout_ms=int((settings.session_timeout + DRAIN_SECONDS + LAST_COMMIT_SECONDS) * 1000),
            metadata_max_age_ms=30_000,  # new partitions are noticed within this
        )

    async def subscribe(self, topics: Iterable[str]) -> None:
        self.kafka.subscribe(list(topics), listener=self)

    def assignment(self) -> set[TP]:
        return ensure_TPset(self.kafka.assignment())

    def positions(self) -> Offsets:
        """The public `position` may wait, and these must be read in one step with the records."""
        subscription: Any = self.kafka._subscription.subscription
        return {partition: at.offset for partition, at in subscription.assignment.all_consumed_offsets().items()}

    async def leave(self) -> None:
        coordinator: Any = self.kafka._coordinator
        if coordinator is not None:
            coordinator._coordination_task.cancel()
            await asyncio.wait([coordinator._coordination_task])
        await self.kafka.stop()

    async def on_partitions_revoked(self, revoked: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        await self._consumer.release()
        if self._consumer.leaving:
            await asyncio.Future()  # until `leave`: joining again would cost the others a second rebalance
        self._consumer.app.on_rebalance_start()
        await self._consumer.on_partitions_revoked(ensure_TPset(revoked))

    async def on_partitions_assigned(self, assigned: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        app = self._consumer.app
        app.consumer_generation_id += 1
        await self._consumer.on_partitions_assigned(ensure_TPset(assigned), app.consumer_generation_id)
        self._consumer.acquire(assigned)


class ChunkConsumer(Consumer):
    logger = FAUST_LOG
    app: ChunkApp  # pyright: ignore[reportIncompatibleVariableOverride]
    _thread: _Client  # pyright: ignore[reportIncompatibleVariableOverride]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._fetched: list[ConsumerRecord] = []
        self._fetched_bytes = 0
        self._in_flight: deque[Chunk] = deque()
        self._first_fetched: Offsets = {}
        self._delivered: Offsets = {}
        self._stored: Offsets = {}
        self._assigned = False  # from the end of one rebalance to the start of the next
        self._failed_joins = 0
        self.leaving = False
        self._room = asyncio.Event()
        self._work = asyncio.Event()
        self._committing = asyncio.Lock()

    def _new_consumer_thread(self) -> Any:
        return _Client(self)

    async def on_start(self) -> None:
        try:
            await self._thread.kafka.start()
        except KafkaError as error:
            raise ClusterError(f"cannot reach Kafka: {error}") from error

    @property
    def _flowing(self) -> bool:
        """Only then is every record before the client's positions either delivered or held here."""
        return self._assigned and not self.leaving and not self.app.failure.done()

    @Service.task
    async def _fetch(self) -> None:
        """Collect the next chunk while the earlier ones are worked on, so that chunks grow with the load."""
        while not self.leaving:
            room = self.app.batch_size() - len(self._fetched)
            if room <= 0 or self._fetched_bytes >= CHUNK_BYTES:
                self._room.clear()
                await self._room.wait()
                continue
            try:
                fetched = await self._thread.kafka.getmany(timeout_ms=1000, max_records=min(room, RECORDS_AT_ONCE))
            except Exception as error:
                if self._may_retry(error):
                    log.warning("fetch failed", problem=repr(error))
                    continue
                # The client may have moved past records that it never returned, so nothing further is committed.
                problem = repr(error) if isinstance(error, KafkaError) else type(error).__name__
                self.app.fail(ClusterError(f"cannot read from Kafka: {problem}"))
                return
            for partition, records in fetched.items():
                self._first_fetched.setdefault(partition, records[0].offset)
                self._fetched += records
                self._fetched_bytes += sum([record.serialized_value_size for record in records])
                self._work.set()

    def _may_retry(self, error: Exception) -> bool:
        if type(error) is KafkaError and not self._assigned:  # an odd answer to joining, which aiokafka tries again
            self._failed_joins += 1
            return self._failed_joins <= JOIN_RETRIES
        return isinstance(error, KafkaError) and error.retriable

    async def _drain_messages(self, fetcher: Any) -> None:
        """Hand chunks to the agent. Faust's loop would drop records whose offsets go back, as after a truncation."""
        while True:
            await self.app.flow_control.acquire()
            if not (self._flowing and self._fetched and len(self._in_flight) < IN_FLIGHT):
                self._work.clear()
                await self._work.wait()
                continue
            chunk = Chunk(self._take_fetched(), self._thread.positions())
            self._in_flight.append(chunk)
            self._in_flight[0].oldest.set()
            last, value = chunk.records[-1], cast(bytes, chunk)
            message = ConsumerMessage(last.topic, last.partition, last.offset, 0, 0, None, None, value, None, 0, 0)
            message.generation_id = self.app.consumer_generation_id
            await self.callback(message)

    def _take_fetched(self) -> list[ConsumerRecord]:
        records, self._fetched, self._fetched_bytes = self._fetched, [], 0
        self._room.set()
        return records

    def run(self, chunk: Chunk, process: Process) -> None:
        if chunk in self._in_flight:  # otherwise a rebalance has overtaken it
            chunk.task = asyncio.create_task(self._run(chunk, process))

    async def _run(self, chunk: Chunk, process: Process) -> None:
        try:
            await process(chunk)
        except Exception as error:
            self.app.fail(error)
            return
        self._in_flight.remove(chunk)
        self._delivered |= chunk.offsets
        if self._in_flight:
            self._in_flight[0].oldest.set()
        self._work.set()
        self.app.health.beat()

    @Service.task
    async def _commit_delivered(self) -> None:
        while not self.leaving:
            await asyncio.sleep(COMMIT_SECONDS)
            if not self._in_flight and not (self._flowing and self._fetched):
                self.app.health.beat()
                if self._flowing:
                    self._delivered |= self._thread.positions()  # else a last transaction marker would count as lag
            if self._flowing and self._delivered != self._stored:
                await self._store(self.app.settings.broker_timeout)

    async def _store(self, timeout: float) -> None:
        try:
            async with asyncio.timeout(timeout), self._committing:
                if (offsets := dict(self._delivered)) != self._stored:
                    await self._thread.kafka.commit(offsets)
                    self._stored = offsets
        except (TimeoutError, CommitFailedError, IllegalStateError) as error:
            log.warning("commit failed; some verdicts may be repeated", problem=type(error).__name__)
        except KafkaError as error:
            self.app.fail(ClusterError(f"cannot commit offsets: {error!r}"))

    @Service.task
    async def _measure_lag(self) -> None:
        """Ask the brokers, because fetches, which also tell, stop when the worker is behind."""
        while not self.leaving:
            await asyncio.sleep(LAG_SECONDS)
            try:
                async with asyncio.timeout(2 * LAG_SECONDS + self.app.settings.fetch_wait):
                    ends = await self._thread.kafka.end_offsets(list(self._thread.kafka.assignment()))
            except (TimeoutError, KafkaError) as error:
                self.app.health.fail("broker", f"a partition's leader does not answer: {type(error).__name__}")
                continue
            self.app.health.recover("broker")
            if self._flowing:
                starts = self._thread.positions() | self._first_fetched | self._delivered
                for partition in ends.keys() & starts.keys():
                    self.app.metrics.lag.labels(*partition).set(max(ends[partition] - starts[partition], 0))

    def acquire(self, partitions: Iterable[TopicPartition]) -> None:
        self._assigned, self._failed_joins = True, 0
        self._work.set()
        log.info("assigned", partitions=sorted(f"{topic}/{number}" for topic, number in partitions))
        self.app.health.recover("group")

    async def release(self) -> None:
        """Hand the partitions back in a state from which their next owner loses nothing."""
        # 1. Start no more chunks. What was only fetched is fetched again by the next owner.
        self._assigned = False
        # 2. Let the chunks in flight finish, and give up on any that wait for an engine or a broker.
        with suppress(TimeoutError):
            async with asyncio.timeout(0 if self.app.failure.done() else DRAIN_SECONDS):
                while self._in_flight:
                    await asyncio.sleep(0.01)
        while self._in_flight:
            if task := self._in_flight.pop().task:
                task.cancel()
        # 3. Commit what was delivered.
        await self._store(LAST_COMMIT_SECONDS)
        self._take_fetched()
        self._first_fetched, self._delivered, self._stored = {}, {}, {}
        self.app.metrics.lag.clear()

    async def leave(self) -> None:
        """Drain, commit and leave the group, so that the others take over at once."""
        self.leaving = True
        await self.release()
        await self._thread.leave()

    async def perform_seek(self) -> None:
        """aiokafka starts each assignment from the committed offsets. A second seek would repeat records."""

    async def verify_all_partitions_active(self) -> None:
        """Faust's stall warnings need its own consumer thread. /healthz does that job."""


async def abort(producer: AIOKafkaProducer) -> None:
    """Close a producer and forget what it holds. `stop` alone would wait for ever for a broker that is away."""
    producer._closed = True
    with suppress(TimeoutError):
        await asyncio.wait_for(producer._sender.close(), ABORT_SECONDS)
    await producer.client.close()
