"""Run the German paper's experiments, and write them as Markdown beside the published figures."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..paper.markdown import LEGEND, Row, Section, Table, paper_figures, published_in, table
from . import measures, speller
from .plan import TITLES
from .study import ATTACKS, Model, Study, Workbench

SECTION = Section("textshield reproduce --paper german", "The German paper, rebuilt")
UNDEFENDED, ABSTAINING = "undefended", "abstain"
VOCABULARIES = {"explicit, training vocabulary": "training", "explicit, full vocabulary": "full"}
FULL_SPELLER = "explicit, full vocabulary"
COSTS = ("queries", "length and queries", "Levenshtein similarity", "confidence delta")


def _model(study: Study, name: str) -> Model:
    if name in VOCABULARIES:
        return study.explicit(VOCABULARIES[name])
    return study.undefended if name == UNDEFENDED else study.abstaining


def blocks(bench: Workbench) -> Iterator[str]:
    plan, studies = bench.plan, [Study(source, bench) for source in bench.plan.counts]
    paper = {int(number): published_in(rows) for number, rows in paper_figures(Path(__file__).parent).items()}

    def rows(names: Iterable[str], measure: Callable[[Study, str], Row]) -> Table:
        return {f"{TITLES[study.source]}, {name}": measure(study, name) for study in studies for name in names}

    yield f"{LEGEND}.\nSample limits: `--rows {plan.rows} --attack-rows {plan.attack_rows}`."
    yield "### Table 2: accuracy without an attack"
    quality = rows((UNDEFENDED, FULL_SPELLER, ABSTAINING), lambda s, name: measures.quality(s, _model(s, name)))
    yield table("The test sets, where an abstention is a wrong answer and a flag", quality, paper[2])

    def replayed(study: Study, name: str) -> Row:
        return measures.defence(study, model := _model(study, name), study.replayed(model))

    def rerun(study: Study, name: str) -> Row:
        return measures.defence(study, model := _model(study, name), study.attempts(model))

    yield "### Table 3: the character-level attack on the defended models"
    caption = "Replayed: the patient attack's successes against the undefended model"
    yield table(caption, rows((*VOCABULARIES, ABSTAINING), replayed), paper[3])
    yield table("Rerun against the defended model, with the smaller budget", rows((FULL_SPELLER, ABSTAINING), rerun))

    costs = rows(ATTACKS, measures.attack_costs)
    yield "### Table 4: attacks on the undefended models"
    columns = ("success rate", "perturbed words", "similarity")
    yield table("Toxic texts that come to be scored harmless", costs, paper[4], columns, "attack")

    yield "### Figure 1: how widely the abstaining model's attributions are spread"
    spreads = {TITLES[study.source]: measures.attributions(study, plan.attribution_rows) for study in studies}
    yield table("Entropy of the tokens' attributions, from 0 (one token) to 1 (even)", spreads, of="data set")
    yield "### Figures 3 to 6: what a success costs"
    caption = "Queries (3), their Pearson correlation with length (4), similarity (5) and fall in confidence (6)"
    yield table(caption, costs, only=COSTS, of="attack")
    yield "### Figure 7: what the explicit defence restores"
    restored = rows(VOCABULARIES, lambda study, name: measures.restoration(study, VOCABULARIES[name]))
    yield table("Jaccard similarity to the original's words, and the attacked words that come back", restored)

    yield "### What the explicit defence damages"
    yield table("Clean test rows", rows(VOCABULARIES, lambda study, name: measures.damage(study, VOCABULARIES[name])))
    fit = speller.fit_of(bench.encoder, speller.birkbeck(bench.data, "dev"))
    sizes = ", ".join(
        f"{len(s.spellers['training'].known):,} and {len(s.spellers['full'].known):,} words for {TITLES[s.source]}"
        for s in studies
    )
    yield (
        f"The vocabularies hold {sizes}.\nOn {fit.n:,} held-out Birkbeck pairs, the encoder's cosine correlates with "
        f"Levenshtein similarity at {fit.show()}."
    )
