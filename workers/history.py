"""Reads what topics hold now. It has no consumer group, so it can neither move an offset nor start a rebalance."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError

from ..schemas.errors import InputError
from ..schemas.settings import Settings
from .cluster import ClusterError, client_options, list_partitions
from .tally import Tally

FETCH_BYTES = 8_000_000
POLL_MS = 200
STOP_SECONDS = 2
# Producers' clocks differ, so one record past the end time does not end a partition. So many in a row do.
LATE_RECORDS = 10_000

T = TypeVar("T")
Progress = Callable[[str, int, int | None], None]  # what is read, and how much of how much


class Offsets(NamedTuple):
    """From `start` up to, and without, `stop`. None stands for every topic, every partition, or no bound."""

    topic: str | None
    partition: int | None
    start: int | None
    stop: int | None

    def covers(self, partition: TopicPartition) -> bool:
        return self.topic in (None, partition.topic) and self.partition in (None, partition.partition)


@dataclass(frozen=True)
class Window:
    """Records from `since` up to `until`, in milliseconds, and within `offsets` if any are given."""

    since: int | None = None
    until: int | None = None
    offsets: Sequence[Offsets] = ()


EVERYTHING = Window()


@dataclass(frozen=True)
class Extent:
    """A window, pinned to the offsets that existed when it was looked up."""

    ranges: dict[TopicPartition, range]
    window: Window = EVERYTHING


class History:
    """A blocking front to aiokafka, so it connects just as a worker does. Use it as a context manager."""

    def __init__(self, settings: Settings, tally: Tally, progress: Progress = lambda *_: None) -> None:
        self.settings, self.tally, self.progress = settings, tally, progress
        self.runner = asyncio.Runner()
        self._consumer: AIOKafkaConsumer | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.runner.run(self._disconnect())
        self.runner.close()

    def extent(self, topics: Sequence[str], window: Window = EVERYTHING) -> Extent:
        """It ends at the high-water marks of this moment."""
        return Extent(self._run(self._ranges(list(dict.fromkeys(topics)), window)), window)

    def read(self, extent: Extent) -> Iterator[list[ConsumerRecord]]:
        """Batches of committed records, each partition's in order. One extent is read at a time."""
        left = {partition: offsets for partition, offsets in extent.ranges.items() if offsets}
        name, total = ", ".join(sorted({partition.topic for partition in left})), sum(map(len, left.values()))
        late: Counter[TopicPartition] = Counter()
        consumer = self._run(self._connect(left, "read_committed"))
        done, moved = 0, time.monotonic()
        while left:
            batch = self._run(self._advance(consumer, left, extent.window, late))
            before, done = done, total - sum(map(len, left.values()))
            self.progress(name, done, total)
            if batch:
                yield batch
            if done > before:
                moved = time.monotonic()
            elif time.monotonic() - moved > (patience := self.settings.broker_timeout):
                (topic, number), offsets = next(iter(left.items()))
                raise ClusterError(
                    f"nothing could be read at {topic}/{number}/{offsets.start} for {patience:g} s: "
                    "its broker is away, or a transaction there is still open"
                )

    def _run(self, step: Coroutine[Any, Any, T]) -> T:
        try:
            return self.runner.run(step)
        except KafkaError as error:
            raise ClusterError(f"cannot read from Kafka: {error!r}") from error

    async def _connect(self, ranges: dict[TopicPartition, range], isolation: str) -> AIOKafkaConsumer:
        await self._disconnect()
        self._consumer = consumer = AIOKafkaConsumer(
            **client_options(self.settings),
            group_id=None,
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level=isolation,
            fetch_max_bytes=FETCH_BYTES,
            fetch_max_wait_ms=int(self.settings.fetch_wait * 1000),
        )
        await consumer.start()
        if ranges:
            consumer.assign(list(ranges))
        for partition, offsets in ranges.items():
            consumer.seek(partition, offsets.start)
        return consumer

    async def _disconnect(self) -> None:
        consumer, self._consumer = self._consumer, None
        if consumer is not None:  # in a task, because aiokafka lets the CancelledError of its own tasks out
            await asyncio.sleep(0)  # a task that is cancelled before its first step would cut the stop short
            await asyncio.wait([asyncio.create_task(consumer.stop())], timeout=STOP_SECONDS)

    async def _ranges(self, topics: list[str], window: Window) -> dict[TopicPartition, range]:
        chosen = _choose(await list_partitions(self.settings, topics), window.offsets)
        partitions, ranges = list(chosen), {}
        # Read committed, the ends would be those before the oldest open transaction, and hide all that came after it.
        consumer = await self._connect({}, "read_uncommitted")
        ends, lows = await consumer.end_offsets(partitions), await consumer.beginning_offsets(partitions)
        starts = lows if window.since is None else lows | await _starts(consumer, ends, window.since)
        for partition, asked in chosen.items():
            low, start, end = lows[partition], starts[partition], ends[partition]
            by_time = window.since is not None and start == low and asked.start is None
            if low > 0 and (by_time or (asked.start is not None and asked.start < low)):
                self._note_expired(partition, low)
            ranges[partition] = range(max(start, asked.start or 0), end if asked.stop is None else min(end, asked.stop))
        return ranges

    def _note_expired(self, partition: TopicPartition, low: int) -> None:
        self.tally.note("expired_range", f"{partition.topic}/{partition.partition}", f"it starts at offset {low}")

    async def _advance(
        self,
        consumer: AIOKafkaConsumer,
        left: dict[TopicPartition, range],
        window: Window,
        late: Counter[TopicPartition],
    ) -> list[ConsumerRecord]:
        """The next records, which are taken out of `left`."""
        batch = []
        for partition, records in (await self._fetch(consumer)).items():
            batch += _within(records, left[partition].stop, window, late, partition)
        for partition, offsets in list(left.items()):
            # Unlike the last record's offset, the position moves past gaps and transaction markers.
            left[partition] = range(await consumer.position(partition), offsets.stop)
            if not left[partition] or late[partition] >= LATE_RECORDS:
                consumer.pause(partition)
                del left[partition]
        return batch

    async def _fetch(self, consumer: AIOKafkaConsumer) -> dict[TopicPartition, list[ConsumerRecord]]:
        try:
            return await consumer.getmany(timeout_ms=POLL_MS, max_records=self.settings.batch_size)
        except OffsetOutOfRangeError as error:  # retention has overtaken the reader
            for partition, low in (await consumer.beginning_offsets(list(error.args[0]))).items():
                if low <= error.args[0][partition]:
                    raise
                self._note_expired(partition, low)
                consumer.seek(partition, low)
            return {}


def _choose(partitions: list[TopicPartition], offsets: Sequence[Offsets]) -> dict[TopicPartition, Offsets]:
    chosen = {}
    for asked in offsets or [Offsets(None, None, None, None)]:
        covered = [partition for partition in partitions if asked.covers(partition)]
        if not covered:
            topics = ", ".join(sorted({partition.topic for partition in partitions}))
            raise InputError(f"--offsets names a topic or partition that is not among those of {topics}")
        if twice := [partition for partition in covered if partition in chosen]:
            raise InputError(f"--offsets names {twice[0].topic}/{twice[0].partition} twice")
        chosen |= dict.fromkeys(covered, asked)
    return chosen


async def _starts(consumer: Any, ends: dict[TopicPartition, int], since: int) -> dict[TopicPartition, int]:
    """The first offsets from this time on. A broker that cannot look up times, like the embedded one, gives none."""
    any_time, found = [await consumer.offsets_for_times(dict.fromkeys(ends, moment)) for moment in (0, since)]
    return {each: found[each].offset if found[each] else end for each, end in ends.items() if any_time[each]}


def _within(
    records: list[ConsumerRecord], stop: int, window: Window, late: Counter[TopicPartition], partition: TopicPartition
) -> Iterator[ConsumerRecord]:
    for record in records:
        if record.offset >= stop or late[partition] >= LATE_RECORDS:
            return
        if window.until is not None and record.timestamp >= window.until:
            late[partition] += 1
            continue
        late[partition] = 0
        if window.since is None or record.timestamp >= window.since:
            yield record
