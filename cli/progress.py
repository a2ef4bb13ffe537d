"""Judge a labelled file, with a progress bar."""

from rich.console import Console
from rich.progress import track

from ..models import Moderator
from ..schemas import Verdict
from ..training.labelled import Labelled

ROWS_AT_ONCE = 512


def judge(moderator: Moderator, data: Labelled, description: str) -> list[Verdict]:
    console, verdicts = Console(stderr=True), []
    parts = [slice(start, start + ROWS_AT_ONCE) for start in range(0, len(data), ROWS_AT_ONCE)]
    for at in track(parts, description, console=console, transient=True, disable=not console.is_terminal):
        verdicts += moderator.check(data.texts[at], ids=data.ids[at], langs=data.langs[at], scenes=data.scenes[at])
    return verdicts
