"""Writes the JSON Schemas in `json/`: `python -m textshield.schemas.json_schemas`."""

import json
from pathlib import Path

from pydantic import TypeAdapter

from .comment import CommentRecord
from .decision import DecisionRecord
from .policy import PolicyFile
from .records import SCHEMA_VERSION, DeadLetter, ReviewRecord, VerdictRecord

FOLDER = Path(__file__).parent / "json"
RECORDS = {
    "comment": CommentRecord,
    "verdict": VerdictRecord,
    "review": ReviewRecord,
    "dead-letter": DeadLetter,
    "decision": DecisionRecord,
    "policy": PolicyFile,
}


def render(name: str) -> str:
    header = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$id": f"urn:textshield:{name}:{SCHEMA_VERSION}",
    }
    return json.dumps(header | TypeAdapter(RECORDS[name]).json_schema(), indent=2) + "\n"


if __name__ == "__main__":
    for name in RECORDS:
        (FOLDER / f"{name}.json").write_text(render(name))
