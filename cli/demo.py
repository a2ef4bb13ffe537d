"""`textshield demo`: the whole path, from Kafka through Triton to Kafka, on sample comments."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import orjson

from ..schemas import Verdict
from ..schemas.settings import Settings

if TYPE_CHECKING:
    from ..workers.stack import Stack

SETTINGS = ("model_repo", "policy", "threads", "cache_dir")
SAMPLES = [
    # harmless
    "这家店的牛肉面真不错，下次还来",
    "讲得很清楚，谢谢老师分享",
    "周末有人一起去爬山吗？",
    "我不同意你的看法，不过数据整理得很认真",
    # plain
    "你这个贱人，赶紧滚出去",
    "楼主就是个傻逼，脑子有病",
    "你这种废物活着就是浪费空气",
    # disguised: by shape and a symbol, by pinyin, by sound, by spacing, by script
    "你这个溅&人，赶紧滚出去",
    "楼主就是个sha bi，脑子有病",
    "楼主就是个煞笔，脑子有饼",
    "你这种废*物活着就是浪.费空气",
    "你這種廢物活著就是浪費空氣",
    # German and English
    "Danke für das Rezept, hat super geschmeckt",
    "Halt die Klappe, du Vollid1ot",
    "Great write-up, thanks for sharing",
    "shut up you stu pid b!tch",
]


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--keep", action="store_true", help="stay up for your own producer, until Ctrl-C")


def run(settings: Settings, args: Namespace) -> None:
    from ..workers.processes import interruptible
    from ..workers.stack import Stack

    with interruptible(), Stack.embedded(settings, fetch_wait=0.02) as stack:
        broker = stack.settings.broker[0]
        _say(f"Embedded Kafka broker at {broker}")
        _start_triton(stack)
        worker, traffic = stack.worker(), stack.traffic()
        _say("Starting a worker")
        records: dict[str, dict[str, Any]] = {}

        def receive() -> list[bytes]:
            worker.check()
            messages = traffic.receive(0.2)
            return [message.value() or b"" for message in messages if message.topic() != stack.settings.review_topic]

        def complete() -> bool:
            records.update((record["id"], record) for record in map(orjson.loads, receive()) if "action" in record)
            return records.keys() >= comments.keys()

        comments = {f"demo-{number}": text for number, text in enumerate(SAMPLES, 1)}
        traffic.send(comments.items())
        worker.wait_for(complete, "the verdicts")
        _show(SAMPLES, [records[id] for id in comments])
        if args.keep:
            _say(f'Write {{"id": "c-1", "text": "..."}} to topic `comments` at {broker}, and read `verdicts`.')
            _say("Verdicts and dead letters are also shown here. Stop with Ctrl-C.")
            with suppress(KeyboardInterrupt):
                while True:
                    for value in receive():
                        print(_inert(value.decode()), flush=True)


def _inert(record: str) -> str:
    """The same JSON, with escapes for the characters of an id that could steer a terminal."""
    return "".join(character if character.isprintable() else json.dumps(character)[1:-1] for character in record)


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _start_triton(stack: "Stack") -> None:
    from ..workers.local_triton import TritonUnavailable
    from ..workers.processes import ProcessError

    try:
        triton = stack.triton()
        triton.wait_ready()
        _say(f"Triton at {triton.address}")
    except (TritonUnavailable, ProcessError) as error:
        stack.settings.triton = None
        _say(f"Running the models in the worker's process, without Triton: {error}")


def _show(texts: Sequence[str], records: Sequence[dict[str, Any]]) -> None:
    from .table import print_table

    verdicts = []
    for text, record in zip(texts, records, strict=True):
        corrected = text  # a verdict carries no text, only the edits to it
        for edit in reversed(record["edits"]):
            corrected = corrected[: edit["start"]] + edit["text"] + corrected[edit["end"] :]
        verdicts.append(Verdict(*({**record, "corrected": corrected}[field.name] for field in fields(Verdict))))
    print(flush=True)
    print_table(texts, verdicts)
    print(flush=True)
