"""One data set: its three models, and the attacks on them. What is trained or computed once is kept on disk."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random

import numpy as np
from scipy.stats import entropy

from ..attack import Attempt, Method, Rules, Victim, attack, caught, methods, transfer
from ..attack.bert import Bert
from ..attack.constraints import Similarity, tagger
from ..attack.language_models import MaskedModel
from ..attack_targets import shuffled
from ..latin import corpora
from ..paper.store import digest, stored
from . import classifiers, speller
from .classifiers import ABUSE, CLASSES
from .plan import Plan
from .speller import CharacterEncoder, Speller

ATTACKS = ("baseline", "word level", "character level", "character level, patient")
BASELINE, CONSTRAINED, CHARACTER, PATIENT = ATTACKS
STORED_ROWS = 10  # of an attack in one file, so that a larger sample costs only its new rows


@dataclass(frozen=True)
class Model:
    """A classifier, behind a speller or not."""

    bert: Bert
    version: str
    correct: Callable[[Sequence[str]], list[str]] = list

    @property
    def victim(self) -> Victim:
        return lambda texts: self.bert.victim(ABUSE)(self.correct(texts))

    def answers(self, texts: Sequence[str]) -> list[int]:
        """0 for harmless, 1 for toxic, 2 for an abstention."""
        read = self.correct(texts)
        return (caught(read, self.bert.victim(ABUSE)).astype(int) + self.bert.abstains(read, ABUSE)).tolist()


class Workbench:
    """What the data sets share."""

    def __init__(self, plan: Plan, data: Path, folder: Path, similarity: Similarity, threads: int) -> None:
        self.plan, self.data, self.folder, self.similarity, self.threads = plan, data, folder, similarity, threads
        self.results, self.fill = folder / "results", MaskedModel(plan.recipe.model).fill

    @cached_property
    def encoder(self) -> CharacterEncoder:
        steps = self.plan.encoder_steps
        return speller.train_encoder(speller.birkbeck(self.data, "train"), steps, self.folder / f"siamese-{steps}.pt")

    @cached_property
    def dictionary(self) -> list[str]:
        from wordfreq import top_n_list

        return top_n_list("de", self.plan.vocabulary_words, "large")


class Study:
    def __init__(self, source: str, bench: Workbench) -> None:
        self.source, self._bench, self._plan = source, bench, bench.plan
        self._rows = corpora.load(bench.data, [source])
        self._examples = classifiers.drawn(self._rows, self._plan.counts[source])
        test = [row for row in self._rows if row.split == "test"]
        self.test = Random(0).sample(test, len(test))[: self._plan.rows]

    def _model(self, folder: Path) -> Model:
        with (folder / "model.safetensors").open("rb") as weights:
            version = hashlib.file_digest(weights, "sha256").hexdigest()
        return Model(Bert(folder, self._bench.threads, int8=True), version)

    @cached_property
    def undefended(self) -> Model:
        if not classifiers.trained(folder := self._bench.folder / self.source):
            classifiers.train_undefended(self._examples, self._plan.recipe, folder)
        return self._model(folder)

    @cached_property
    def abstaining(self) -> Model:
        if not classifiers.trained(folder := self._bench.folder / f"{self.source}-abstain"):
            plan, examples = self._plan, list(dict.fromkeys(self._examples))
            Random(0).shuffle(examples)
            short = [example for example in examples if len(example[0]) <= plan.abstain_longest][: plan.abstain_rows]
            others = Random(0).sample(self._examples, min(len(self._examples), plan.abstain_rows // 2))
            start, attacked = self.undefended.bert.folder, self._adversarial(short)
            classifiers.train_abstaining(start, short + others, attacked, plan.abstain_recipe, folder)
        return self._model(folder)

    def _adversarial(self, examples: classifiers.Examples) -> list[str]:
        """Training texts of both classes, as the character attack leaves them, whether it succeeds or not."""
        model, attempts = self.undefended, []
        method = methods.white_box(methods.character("de", self._bench.similarity, draws=1), model.bert.attention)
        answers = self.answers(model, [text for text, _ in examples])
        for label, name in enumerate(CLASSES):  # each text is pushed away from the class that the model gives it
            texts = [text for (text, _), answer in zip(examples, answers, strict=True) if answer == label]
            attempts += self._attempts(texts, model.bert.victim(name), method, self._plan.abstain_rules, model.version)
        return [attempt.text for attempt in attempts if attempt.changes]

    @cached_property
    def training_words(self) -> list[str]:
        return speller.words_of(row.text for row in self._rows if row.split == "train")

    @cached_property
    def spellers(self) -> dict[str, Speller]:
        encoder, own = self._bench.encoder, self.training_words
        return {"training": Speller(encoder, own), "full": Speller(encoder, self._bench.dictionary + own)}

    def explicit(self, vocabulary: str) -> Model:
        plan, bare = self._plan, self.undefended
        version = digest(bare.version, vocabulary, plan.encoder_steps, plan.vocabulary_words)
        return Model(bare.bert, version, lambda texts: self.spellers[vocabulary].correct(texts))

    def answers(self, model: Model, texts: list[str]) -> list[int]:
        return stored(self._bench.results, list[int], lambda: model.answers(texts), "answers", model.version, texts)

    @cached_property
    def targets(self) -> list[str]:
        """The short toxic test rows that the undefended model catches."""
        toxic = shuffled(self._rows, "test", lambda labels: labels[0] == 1)
        short = [text for text in toxic if len(text) <= self._plan.longest[self.source]]
        answers = self.answers(self.undefended, short)
        return [text for text, answer in zip(short, answers, strict=True) if answer][: self._plan.attack_rows]

    def _attempts(self, texts: list[str], victim: Victim, method: Method, rules: Rules, key: str) -> list[Attempt]:
        def attempts(part: list[str]) -> list[Attempt]:
            results = self._bench.results
            return stored(results, list[Attempt], lambda: attack(part, victim, method, rules), key, part, rules)

        return [each for i in range(0, len(texts), STORED_ROWS) for each in attempts(texts[i : i + STORED_ROWS])]

    def attempts(self, model: Model, name: str = CHARACTER) -> list[Attempt]:
        """The adaptive white-box attack. It queries the model through its speller, and reads its BERT's attention."""
        similarity, fill = self._bench.similarity, self._bench.fill
        method = {
            BASELINE: methods.word("de", fill, similarity),
            CONSTRAINED: methods.constrained_word("de", fill, tagger("de"), similarity),
            CHARACTER: methods.character("de", similarity),
        }[CHARACTER if name == PATIENT else name]
        rules = self._plan.patient_rules if name == PATIENT else self._plan.rules
        method = methods.white_box(method, model.bert.attention)
        return self._attempts(self.targets, model.victim, method, rules, model.version + name)

    def successes(self, name: str = PATIENT) -> list[Attempt]:
        return [attempt for attempt in self.attempts(self.undefended, name) if attempt.success]

    def replayed(self, model: Model) -> list[Attempt]:
        won = self.successes()
        return stored(self._bench.results, list[Attempt], lambda: transfer(won, model.victim), model.version, won)

    def spread(self, text: str) -> float:
        """The entropy of the abstaining model's attributions: 0 when one token has them all, 1 when they are even."""

        def compute() -> float:
            sizes = np.abs(self.abstaining.bert.attributions(text))
            return float(entropy(sizes) / np.log(max(len(sizes), 2)))

        return stored(self._bench.results, float, compute, "spread", self.abstaining.version, text)
