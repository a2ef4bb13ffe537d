"""Results on disk, so that a stopped run goes on and a changed model costs only its own rows."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")


def digest(*inputs: object) -> str:
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:12]


def stored(folder: Path, kind: type[T], compute: Callable[[], T], *inputs: object) -> T:
    """What `compute` gives. It runs only if `folder` has no result for `inputs`, whose reprs must identify them."""
    adapter, file = TypeAdapter(kind), folder / f"{digest(*inputs)}.json"
    if not file.exists():
        content = adapter.dump_json(compute())
        folder.mkdir(parents=True, exist_ok=True)
        (partial := file.with_suffix(".partial")).write_bytes(content)
        partial.replace(file)
    return adapter.validate_json(file.read_bytes())
