"""Results as Markdown tables, and their place in a page."""

import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ...schemas.errors import InputError
from ..bounds import Estimate

END = "<!-- end of results -->"
DECIMALS = {"perturbed words": 2, "queries": 1, "edit distance": 1}
LEGEND = "A cell is our figure, its 95% interval, and then *the paper's figure*"

Row = dict[str, Estimate]  # by column
Table = dict[str, Row]  # by model
Published = Callable[[str, str], str]  # the paper's figure for a row and a column, or ""


@cache
def paper_figures(folder: Path = Path(__file__).parent) -> dict:
    """By table number."""
    return tomllib.loads((folder / "published.toml").read_text(encoding="utf-8"))


def published_in(figures: Mapping) -> Published:
    """`figures` has the names of the columns under "columns", and a list for each row."""

    def published(row: str, column: str) -> str:
        found = dict(zip(figures["columns"], figures.get(row, ()), strict=False))
        return f"{found[column]:g}" if column in found else ""

    return published


def table(
    caption: str, results: Table, published: Published = lambda *_: "", only: Sequence[str] = (), of: str = "model"
) -> str:
    """A sample size stands in the heading if all rows share it, or else in a column before the cells that it is for."""
    rows = {model: {name.replace("_", " "): cell for name, cell in row.items()} for model, row in results.items()}
    columns: list[list[str]] = [[of, *rows]]
    last: list[int] = []
    for name in only or next(iter(rows.values())):
        sizes = [row[name].n for row in rows.values()]
        shared = len(set(sizes)) == 1
        if not shared and sizes != last:
            columns.append(["n", *map(str, sizes)])
        last = sizes
        cells = [
            row[name].show(DECIMALS.get(name, 3)) + (f" · *{theirs}*" if (theirs := published(model, name)) else "")
            for model, row in rows.items()
        ]
        columns.append([name + f" (n = {sizes[0]})" * shared, *cells])
    heading, *lines = (f"| {' | '.join(cells)} |" for cells in zip(*columns, strict=True))
    return "\n".join([f"{caption}:\n", heading, "|---" * len(columns) + "|", *lines])


@dataclass(frozen=True)
class Section:
    """The part of a page that one command writes."""

    command: str
    title: str  # of a new page

    @property
    def start(self) -> str:
        return f"<!-- results: written by `{self.command}` -->"

    def surroundings(self, page: Path) -> tuple[str, str]:
        """What a page holds before and after the results."""
        if not page.exists():
            return f"# {self.title}\n\n", "\n"
        before, _, rest = page.read_text(encoding="utf-8").partition(self.start)
        if END not in rest:
            raise InputError(f"{page} has no place for the results: add the lines {self.start} and {END}")
        return before, rest.partition(END)[2]

    def write(self, page: Path, blocks: Iterable[str]) -> None:
        self.surroundings(page)  # a page that cannot take the results stops the run before any is computed
        results = "\n\n".join([self.start, *blocks, END])
        before, after = self.surroundings(page)
        page.parent.mkdir(parents=True, exist_ok=True)
        page.write_text(before + results + after, encoding="utf-8")
