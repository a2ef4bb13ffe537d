"""The counterparts of the paper's Figures 5 and 7 to 9."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .. import metrics
from ..attack import Attempt, within
from ..bounds import Estimate
from .experiments import SHIPPED, Results, TaskResults
from .lineup import BACKBONES
from .measures import MOST_WORDS, PAPER_WORDS
from .real_bugs import KINDS

# Text stays text and ids are fixed, so that a file is small and changes only with its figures.
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "paper", "font.size": 8, "legend.fontsize": 7}
DEFENDED = ("TextCNN + IMF", "TextCNN + IMF + NMT", SHIPPED)


def _panels(rows: int, columns: int, *, shared: bool = False) -> tuple[Figure, np.ndarray]:
    figure = Figure((10, 3 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, sharex=shared, sharey=shared)


def _with_errors(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    values, low, high = np.array([estimate[:3] for estimate in estimates], float).T
    return values, np.abs([values - low, high - values])


def _real_bugs(results: Results) -> Figure:
    figure, ((shares, undone),) = _panels(1, 2)
    places = np.arange(len(KINDS))
    counts = np.array([results.real_bugs[SHIPPED][kind].n for kind in KINDS])
    fractions = counts / max(counts.sum(), 1)
    shares.bar_label(shares.bar(places - 0.27, fractions, 0.27, color="grey", label="as written"), counts)
    for i, (name, row) in enumerate(results.real_bugs.items()):
        values, errors = _with_errors([row[kind] for kind in KINDS])
        shares.bar(places + 0.27 * i, fractions * (1 - values), 0.27, color=f"C{i}", label=f"left by: {name}")
        undone.bar(places + 0.36 * i - 0.18, values, 0.36, yerr=errors, color=f"C{i}", label=name)
    for axes, label in ((shares, f"share of {counts.sum()} bugs"), (undone, "share undone")):
        axes.set_xticks(places, KINDS, rotation=20)
        axes.set_ylabel(label)
        axes.legend()
    return figure


def _by_family(results: Results, draw: Callable[[Axes, str, list[Attempt]], None], x: str, y: str) -> Figure:
    """A row for each task; a column for each backbone, and one for the other models."""
    figure, panels = _panels(len(results.tasks), len(BACKBONES) + 1, shared=True)
    for row, (task, found) in zip(panels, results.tasks.items(), strict=True):
        families = dict(zip(BACKBONES.values(), row, strict=False))
        for name, attempts in found.attempts.items():
            draw(families.get(name.split()[0], row[-1]), name, attempts)
        for axes in row:
            axes.set(title=task, xlabel=x, ylabel=y, ylim=(0, 1.02))
            if axes.has_data():
                axes.legend()
    return figure


def _budget(axes: Axes, name: str, attempts: list[Attempt]) -> None:
    budgets = range(1, MOST_WORDS + 1)
    values, errors = _with_errors([metrics.share([a.success for a in within(attempts, most)]) for most in budgets])
    (line,) = axes.plot(budgets, values, label=f"{name} (n = {len(attempts)})")
    axes.fill_between(budgets, values - errors[0], values + errors[1], color=line.get_color(), alpha=0.1, linewidth=0)
    axes.set_xticks(budgets)


def _sensitivity(axes: Axes, name: str, attempts: list[Attempt]) -> None:
    if drops := [change.drop for attempt in attempts for change in attempt.changes[:PAPER_WORDS]]:
        levels = np.linspace(0, 1, 41)
        shares = (np.array(drops) <= levels[:, None]).mean(1)
        axes.plot(levels, shares, label=f"{name} (n = {len(drops)})")


def _bug_panel(axes: Axes, found: TaskResults, name: str) -> None:
    common, defended = (
        Counter(change.bug for a in within(found.attempts[model], PAPER_WORDS) if a.success for change in a.changes)
        for model in (BACKBONES["textcnn"], name)
    )
    for bug in sorted(common | defended):
        held = [not a.success for a in found.replayed[name] if any(change.bug == bug for change in a.changes)]
        point = common[bug] / max(common.total(), 1), defended[bug] / max(defended.total(), 1)
        colour = f"C{KINDS.index(bug.partition('/')[0])}"
        axes.scatter(*point, s=5 + 150 * (metrics.share(held).value or 0), color=colour, alpha=0.5)
        axes.annotate(bug, point, fontsize=6, xytext=(3, 3), textcoords="offset points")
    axes.axline((0, 0), slope=1, color="grey", linewidth=0.5)
    axes.set(xlabel=f"share against TextCNN (n = {common.total()})", ylabel=f"share here (n = {defended.total()})")


def _bugs_used(results: Results) -> Figure:
    figure, panels = _panels(len(results.tasks), len(DEFENDED))
    for row, (task, found) in zip(panels, results.tasks.items(), strict=True):
        for axes, name in zip(row, DEFENDED, strict=True):
            _bug_panel(axes, found, name)
            axes.set_title(f"{task}: {name}")
    return figure


def draw(results: Results, folder: Path) -> dict[int, Path]:
    """Write the figures to `folder`, and return their files by the paper's numbers."""
    folder.mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):
        figures = {
            5: _real_bugs(results),
            7: _by_family(results, _budget, "most perturbed words", "attack success rate"),
            8: _by_family(results, _sensitivity, "fall in score from one bug", "cumulative share of bugs"),
            9: _bugs_used(results),
        }
        files = {number: folder / f"paper-figure-{number}.svg" for number in figures}
        for number, figure in figures.items():
            figure.savefig(files[number], metadata={"Date": None, "Creator": None})
    return files
