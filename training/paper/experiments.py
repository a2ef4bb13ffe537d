"""Run the experiments of the paper's sections 5.1 to 5.3 on its models, on the peers and on a model repository."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tqdm import tqdm

from ...models import Moderator
from .. import metrics
from ..attack import Attempt, summarise, within
from ..attack_targets import harmful_texts, peer_victim, score_victim
from ..evaluation import han, unfamiliar_messages
from ..folding import fold
from ..materials import Materials
from ..peers import Int8Bert, Ngrams, Scorer, quantise_bert
from . import samples
from .lineup import BACKBONES, Lineup
from .markdown import Table
from .measures import PAPER_WORDS, Corrector, Detector, Measures
from .samples import Sizes

SHIPPED = "Shipped model"


@dataclass
class TaskResults:
    accuracy: Table = field(default_factory=dict)
    correction: dict[str, Table] = field(default_factory=lambda: defaultdict(dict))  # by kind of pairs
    cloaked: Table = field(default_factory=dict)
    real_posts: Table = field(default_factory=dict)
    transfer: Table = field(default_factory=dict)
    adaptive: Table = field(default_factory=dict)
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)
    replayed: dict[str, list[Attempt]] = field(default_factory=dict)


@dataclass(frozen=True)
class Results:
    model: str
    sizes: Sizes
    tasks: dict[str, TaskResults]
    real_correction: Table
    real_bugs: Table


@dataclass(frozen=True)
class Peer:
    name: str
    version: str
    scores: Scorer
    attack_rows: int


def ngram_peer(materials: Materials, sizes: Sizes) -> Peer:
    model = cache(lambda: Ngrams([row for row in materials.rows if row.split == "train"]))
    return Peer("Character n-grams", "ngrams", lambda texts: model().scores(texts), sizes.attack_rows)


def bert_peer(folder: Path, sizes: Sizes, threads: int) -> Peer:
    quantise_bert(folder, folder)
    version = hashlib.sha256((folder / "int8.onnx").read_bytes()).hexdigest()
    return Peer("BERT", version, Int8Bert(folder, threads).scores, min(sizes.attack_rows, sizes.bert_attack_rows))


def _correctors(nmt: Moderator, shipped: Moderator) -> list[Corrector]:
    def corrector(name: str, moderator: Moderator) -> Corrector:
        return Corrector(name, moderator.model, lambda texts: [verdict.corrected for verdict in moderator.check(texts)])

    normaliser = Corrector("No corrector", "none", lambda texts: [fold(text) for text in texts])
    return [normaliser, corrector("NMT", nmt), corrector(SHIPPED, shipped)]


def _detection(task: str, detectors: Sequence[Detector], measures: Measures, sizes: Sizes) -> TaskResults:
    materials, results = measures.materials, TaskResults()
    plain, posts = samples.balanced(materials, task, sizes.rows), samples.real_posts(materials, task)
    cloaked = samples.cloaked(materials, sizes.rows) if task == "abuse" else None
    targets = harmful_texts(materials, task, "test", "dev")
    for model in (progress := tqdm(detectors, unit="model")):
        progress.set_description(f"{task}, {(name := model.name)}")
        results.accuracy[name] = measures.accuracy(model, *plain)
        results.real_posts[name] = measures.flagged(model, posts)
        if cloaked:
            results.cloaked[name] = measures.flagged(model, cloaked)
        results.attempts[name] = measures.adaptive(model, targets)
        results.adaptive[name] = summarise(within(results.attempts[name], PAPER_WORDS))
        source = BACKBONES["bilstm" if name.startswith(BACKBONES["bilstm"]) else "textcnn"]
        if name != source:
            won = [attempt for attempt in within(results.attempts[source], PAPER_WORDS) if attempt.success]
            results.replayed[name] = replayed = measures.transferred(model, won)
            results.transfer[name] = {
                "originals caught": metrics.share([i < len(replayed) for i in range(len(won))]),
                "success rate": metrics.share([attempt.success for attempt in replayed]),
            }
    return results


def run(
    lineups: Sequence[Lineup], peers: Sequence[Peer], shipped: Moderator, measures: Measures, sizes: Sizes
) -> Results:
    # A missing label should stop the run before any training.
    victims = {lineup.task: score_victim(shipped, lineup.task) for lineup in lineups}
    tasks = {}
    for lineup in lineups:
        task, rows = lineup.task, sizes.attack_rows
        detectors = [Detector(m.name, m.version, score_victim(m.moderator, task), rows) for m in lineup.members()]
        detectors += [Detector(p.name, p.version + task, peer_victim(p.scores, task), p.attack_rows) for p in peers]
        detectors.append(Detector(SHIPPED, shipped.model + task, victims[task], rows))
        tasks[task] = _detection(task, detectors, measures, sizes)
        for kind, pairs in samples.bugged(measures.materials, task, sizes.pair_rows).items():
            for model in _correctors(Moderator(lineup.best), shipped):
                tasks[task].correction[kind][model.name] = measures.correction(model, pairs)
    messages, correctors = unfamiliar_messages(measures.materials), _correctors(Moderator(lineups[0].best), shipped)
    real = {model.name: measures.correction(model, messages, han) for model in correctors}
    return Results(shipped.model, sizes, tasks, real, measures.bugs_undone(correctors[1:], messages))
