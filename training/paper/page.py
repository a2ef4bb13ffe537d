"""The results as Markdown, beside the published figures."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from . import figures, markdown
from .experiments import Results
from .markdown import LEGEND, Section, Table, paper_figures

SECTION = Section("textshield reproduce", "The TextShield paper, rebuilt")
ATTACK_COLUMNS = {7: ("success rate", "perturbed words", "queries"), 8: ("edit distance", "jaccard", "similarity")}
CAPTIONS = {
    5: "Figure 5: bugs in real messages, and how many are undone",
    7: "Figure 7: the adaptive attack's success, by its budget of words",
    8: "Figure 8: how far one bug lowers the score",
    9: "Figure 9: the bugs in successful attacks",
}


def _paper(number: int, tasks: Sequence[str], model: str, column: str) -> str:
    found = []
    for task in tasks:
        table = paper_figures()[str(number)][task]
        row = dict(zip(table["columns"], table.get(model, ()), strict=False))
        if column == "WER removed" and model == "NMT":
            found.append(f"{1 - row['WER'] / table['No corrector'][0]:.2f}")
        elif column in row:
            found.append(f"{row[column]:g}")
    return ", ".join(found)


def _table(number: int, tasks: Sequence[str], caption: str, table: Table, only: Sequence[str] = ()) -> str:
    return markdown.table(caption, table, partial(_paper, number, tasks), only)


def _blocks(results: Results) -> Iterator[str]:
    tasks, sizes = results.tasks.items(), results.sizes
    yield (
        f"{LEGEND} on its own data. The shipped model is "
        f"`{results.model}`.\nSample limits: `--rows {sizes.rows} --pair-rows {sizes.pair_rows} "
        f"--attack-rows {sizes.attack_rows} --bert-attack-rows {sizes.bert_attack_rows}`."
    )
    yield "### Table 2: accuracy without an attack"
    yield from (_table(2, [task], task.title(), found.accuracy) for task, found in tasks)
    yield "### Table 3: correcting synthetic bugs"
    for task, found in tasks:
        yield from (_table(3, [task], f"{task.title()}, {kind}", table) for kind, table in found.correction.items())
    yield "### Table 4: detecting other people's disguises"
    for task, found in tasks:
        if found.cloaked:
            caption = "Abuse, ToxiCloakCN: toxic comments caught, by their number of cloaked words"
            yield _table(4, [task], caption, found.cloaked)
        yield _table(4, [task], f"{task.title()}, ChineseHarm", found.real_posts)
    yield "### Table 5: correcting real disguises"
    caption = f"Han characters of variant-sms; the paper's figures are for {' and '.join(results.tasks)}"
    yield _table(5, list(results.tasks), caption, results.real_correction)
    yield "### Table 6: transfer attack"
    yield from (_table(6, [task], task.title(), found.transfer) for task, found in tasks)
    for number, title in ((7, "adaptive attack"), (8, "what successful attacks keep of the text")):
        yield f"### Table {number}: {title}"
        yield from (_table(number, [t], t.title(), found.adaptive, ATTACK_COLUMNS[number]) for t, found in tasks)


def write(results: Results, page: Path) -> None:
    """Replace the page's results, and the figures in the folder `figures` beside it."""
    blocks = list(_blocks(results))
    for number, file in figures.draw(results, page.parent / "figures").items():
        blocks += [f"### {CAPTIONS[number]}", f"![{CAPTIONS[number]}](figures/{file.name})"]
    SECTION.write(page, blocks)
