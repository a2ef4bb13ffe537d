"""Comments flow through two workers and Triton while seeded faults strike. Exits with 1 if a promise is broken.

The seed fixes the comments, the faults and the counts at which they strike; timing is the machine's. One worker is
never restarted, so that its memory shows the whole run. With TEXTSHIELD_BROKER, a plaintext cluster is used, on topics
of its own; otherwise the embedded broker.
"""

import argparse
import signal
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from random import Random
from threading import Event, Thread

import psutil
from common import report
from textshield.models import Moderator
from textshield.schemas.settings import Settings
from textshield.training import seed_data
from textshield.workers.ledger import Ledger
from textshield.workers.processes import interruptible
from textshield.workers.relay import Relay
from textshield.workers.stack import Stack, WorkerProcess

MOST_MEGABYTES = 400
MOST_GROWTH = 0.1  # from the second quarter of the comments to the last
SESSION_SECONDS = 6
OUTAGE_SECONDS = (1, 2 * SESSION_SECONDS)
BROKEN = (b'{"text": "cut off', b"\xff\xfe", b"[" * 5000, b'{"text": 5}', b"null")


def comments(chance: Random) -> list[str]:
    """The short seed comments, and for each hundred a long one."""
    short = [seed_data.as_written(text) for _, text in seed_data.comments()]
    texts = short + ["".join(chance.choices(short, k=chance.randint(5, 50))) for _ in short[::100]]
    return chance.sample(texts, len(texts))


class Soak:
    def __init__(self, stack: Stack, chance: Random, texts: list[str], count: int) -> None:
        self.stack, self.chance = stack, chance
        self.traffic = stack.traffic()
        self.relay = stack.enter_context(Relay(self.traffic))
        self.triton = stack.triton()
        self.steady, self.victim = self._worker(), self._worker()
        stack.wait_balanced([self.steady, self.victim])
        self.ledger = stack.enter_context(Ledger(stack.traffic(), texts, limit=count))
        self.broken = 0
        self.memory: list[tuple[int, float]] = []  # comments judged, and the steady worker's megabytes
        self.peak = 0.0
        done = Event()
        Thread(target=self._watch_memory, args=[done]).start()
        stack.callback(done.set)

    def _worker(self) -> WorkerProcess:
        return self.stack.worker(broker=self.relay.addresses)

    def _watch_memory(self, done: Event) -> None:
        while not done.wait(0.25):
            with suppress(psutil.NoSuchProcess):  # the victim may be down
                self.memory.append((len(self.ledger.verdicts), self.steady.resident_bytes() / 1e6))
                self.peak = max(self.peak, self.memory[-1][1])
                self.peak = max(self.peak, self.victim.resident_bytes() / 1e6)

    def megabytes(self, quarter: int) -> float:
        """The steady worker's median while that quarter of the comments was judged."""
        size = self.ledger.sent / 4
        return statistics.median(mb for judged, mb in self.memory if (quarter - 1) * size < judged <= quarter * size)

    def _outage(self) -> None:
        time.sleep(self.chance.uniform(*OUTAGE_SECONDS))

    def kill_worker(self) -> None:
        self.victim.kill()
        self.victim = self._worker()

    def stop_worker(self) -> None:
        self.victim.stop()
        self.victim = self._worker()

    def freeze_worker(self) -> None:
        self.victim.signal(signal.SIGSTOP)
        self._outage()
        self.victim.signal(signal.SIGCONT)

    def kill_triton(self) -> None:
        self.triton.kill()
        self._outage()
        self.triton = self.stack.triton()

    def freeze_triton(self) -> None:
        self.triton.process.send_signal(signal.SIGSTOP)
        self._outage()
        self.triton.process.send_signal(signal.SIGCONT)

    def cut_broker(self) -> None:
        self.relay.cut()
        self._outage()
        self.relay.mend()

    def send_broken_records(self) -> None:
        for value in self.chance.choices(BROKEN, k=50):
            self.traffic.producer.produce(self.stack.settings.topics[0], value)
            self.broken += 1
        self.traffic.producer.flush(60)

    def run(self, count: int, faults: int) -> Counter[str]:
        kinds: list[Callable[[], None]] = [
            *(self.kill_worker, self.stop_worker, self.freeze_worker),
            *(self.kill_triton, self.freeze_triton, self.cut_broker, self.send_broken_records),
        ]
        plan = self.chance.sample([kinds[number % len(kinds)] for number in range(faults)], faults)
        for at, fault in zip(sorted(self.chance.sample(range(int(count * 0.95)), faults)), plan, strict=True):
            self.ledger.wait_for_more(max(at - len(self.ledger.verdicts), 1))
            for child in (self.steady, self.victim, self.triton):
                child.check()
            print(f"{len(self.ledger.verdicts):>9,} judged: {fault.__name__}", file=sys.stderr)
            fault()
        self.ledger.wait_for_more(count)
        self.ledger.finish()
        self.steady.check()
        return Counter(fault.__name__ for fault in plan)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comments", type=int, default=1_000_000)
    parser.add_argument("--faults", type=int, default=21)
    parser.add_argument("--seed", type=int, default=0)
    args, settings = parser.parse_args(), Settings(policy=None)
    chance = Random(args.seed)
    texts, start = comments(chance), time.monotonic()
    open_stack = Stack.on_cluster if settings.broker else Stack.embedded
    with interruptible(), open_stack(settings, session_timeout=SESSION_SECONDS, broker_timeout=10) as stack:
        soak = Soak(stack, chance, texts, args.comments)
        faults = soak.run(args.comments, args.faults)
    ledger = soak.ledger
    lost = ledger.lost + max(soak.broken - len(ledger.dead), 0)
    wrong = ledger.wrong(Moderator(settings.model_repo)) + max(len(ledger.dead) - soak.broken, 0)
    early, late = soak.megabytes(2), soak.megabytes(4)
    report(
        {
            "comments": ledger.sent,
            "characters a comment": statistics.fmean(map(len, texts)),
            **{f"fault: {name}": count for name, count in sorted(faults.items())},
            "broken records": soak.broken,
            "dead-lettered records": len(ledger.dead),
            "lost": lost,
            "wrong": wrong,
            "repeated verdicts": sum(ledger.repeated.values()),
            "most repeats of one comment": max(ledger.repeated.values(), default=0),
            "steady worker in the second quarter, MB": early,
            "steady worker in the last quarter, MB": late,
            "peak of any worker, MB": soak.peak,
            "seconds": time.monotonic() - start,
        }
    )
    return int(bool(lost or wrong) or soak.peak > MOST_MEGABYTES or late > early * (1 + MOST_GROWTH))


if __name__ == "__main__":
    sys.exit(main())
