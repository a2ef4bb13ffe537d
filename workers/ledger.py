"""Keeps numbered comments flowing and accounts for every output, while someone else breaks things."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import orjson
from confluent_kafka import Message

from ..models import Moderator
from .processes import wait_for
from .traffic import Traffic

JUDGEMENT = ("action", "reason", "label", "scores", "lang", "edits", "spans")


class Ledger:
    """Comment n has the id n, and the texts take turns. Without a rate they flow as fast as they are judged."""

    def __init__(self, traffic: Traffic, texts: Sequence[str], rate: float = math.inf, limit: float = math.inf) -> None:
        self._traffic, self._texts, self._rate, self._limit = traffic, texts, rate, limit
        self.sent = 0
        self.verdicts: Counter[int] = Counter()  # how many each comment got
        self.dead: set[tuple[int, int]] = set()  # the partition and offset of each dead-lettered record
        self.models: Counter[str] = Counter()
        self._to_review: set[int] = set()
        self._reviews: set[int] = set()
        self._judgements: Counter[tuple[str, int, bytes]] = Counter()
        self._read = 0
        self._paused = self._abandoned = False
        self._thread = ThreadPoolExecutor(1)
        self._flow = self._thread.submit(self._run)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._abandoned = True
        self._thread.shutdown()

    def _comments(self) -> Iterator[tuple[str, str] | None]:
        due = time.monotonic()
        while self.sent < self._limit:
            if self._paused or (now := time.monotonic()) < due:
                yield None
                continue
            due = max(due, now - 0.2) + 1 / self._rate  # no burst to make up for a pause
            self.sent += 1
            yield str(self.sent - 1), self._texts[(self.sent - 1) % len(self._texts)]

    def _run(self) -> None:
        for messages in self._traffic.stream(self._comments()):
            self._enter(messages)
            if self._abandoned:
                return

    def _enter(self, messages: list[Message]) -> None:
        settings = self._traffic.settings
        self._read += len(messages)
        for message in messages:
            record = orjson.loads(message.value() or b"")
            if message.topic() == settings.dead_letter_topic:
                self.dead.add((record["source"]["partition"], record["source"]["offset"]))
            elif message.topic() == settings.review_topic:
                self._reviews.add(int(record["id"]))
            else:
                self.verdicts[number := int(record["id"])] += 1
                self.models[record["model"]] += 1
                judgement = orjson.dumps([record[name] for name in JUDGEMENT])
                self._judgements[record["model"], number % len(self._texts), judgement] += 1
                if record["action"] == "review":
                    self._to_review.add(number)

    def wait_for_more(self, count: int) -> None:
        """Until so many more comments have a verdict, or all have."""
        goal = len(self.verdicts) + count
        wait_for(lambda: len(self.verdicts) >= goal or self._flow.done(), f"{count} more verdicts", 600)
        if self._flow.done():
            self._flow.result()

    def checkpoint(self) -> int:
        """Pause until all is judged and committed. No comment below the returned number may ever be repeated."""
        self._paused, judged = True, 0

        def committed() -> bool:
            nonlocal judged
            judged = len(self.verdicts)  # before the commit is seen, since one more comment may be on its way
            return judged == self.sent and not self._traffic.uncommitted()

        wait_for(committed, "a commit")
        self._paused = False
        return judged

    def finish(self) -> None:
        """Send no more, and read all outputs, with the late repeats. Raises if a comment never gets a verdict."""
        self._limit = 0
        self._flow.result()
        wait_for(lambda: not self._traffic.uncommitted(), "the last commit")
        written = self._traffic.written()
        wait_for(lambda: self._enter(self._traffic.receive(0.05)) or self._read >= written, "the last outputs")

    @property
    def lost(self) -> int:
        """Comments without a verdict, and `review` verdicts without their review record."""
        return self.sent - len(self.verdicts) + len(self._to_review - self._reviews)

    @property
    def repeated(self) -> dict[int, int]:
        """The extra verdicts of each comment that has any."""
        return {number: count - 1 for number, count in self.verdicts.items() if count > 1}

    def wrong(self, *moderators: Moderator) -> int:
        """Verdicts, repeats included, that are not what the moderator with their model says of their text."""
        right = {
            (verdict.model, text, orjson.dumps([getattr(verdict, name) for name in JUDGEMENT]))
            for moderator in moderators
            for text, verdict in enumerate(moderator.check(self._texts))
        }
        return sum(count for judgement, count in self._judgements.items() if judgement not in right)
