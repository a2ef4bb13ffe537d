"""What the benchmarks share: real comments, and a table followed by one JSON line."""

import json
from random import Random

from textshield.schemas.settings import Settings
from textshield.training.bench_rows import real_rows


def cold_comments(settings: Settings, count: int) -> list[str]:
    """Distinct comments of COLD, in a fixed random order."""
    texts = list(dict.fromkeys(row.text for row in real_rows(settings.data_dir, "zh")))
    return Random(0).sample(texts, min(count, len(texts)))


def report(figures: dict[str, float]) -> None:
    for name, value in figures.items():
        print(f"{name:<64}{value:>12,.{0 if isinstance(value, int) else 1}f}")
    print(json.dumps(figures))
