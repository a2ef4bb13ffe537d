"""A policy file, checked against a model and made ready to apply."""

import hashlib
import math
import tomllib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import ValidationError

from ..schemas.errors import PolicyError, describe
from ..schemas.manifest import Ensemble
from ..schemas.policy import DenyList, PolicyFile
from .language import primary
from .readers import Reader
from .reading import Reading
from .terms import Terms


@dataclass
class TermHits:
    """The terms found in one text, as spans of the original."""

    allowed: list[tuple[int, int]] = field(default_factory=list)
    denied: list[tuple[int, int, DenyList]] = field(default_factory=list)


class Policy:
    def __init__(self, rules: PolicyFile, stamp: str, readers: Iterable[Reader]) -> None:
        by_name = {reader.ensemble.name: reader for reader in readers}
        labels = dict.fromkeys(label for reader in by_name.values() for label in reader.ensemble.labels)
        for rule in [*rules.thresholds, *rules.deny]:
            if rule.label is not None and rule.label not in labels:
                raise PolicyError(f"the model has no label {rule.label!r}; it has: {', '.join(labels)}")
        self.rules = rules
        self.stamp = stamp
        # Later rules override earlier ones: the more fields a rule names the later it comes, then the file's order.
        self._thresholds = sorted(
            rules.thresholds, key=lambda rule: 3 - (rule.label, rule.lang, rule.scene).count(None)
        )
        self._denied_by = [deny for deny in rules.deny for _ in deny.terms]
        terms = [term for deny in rules.deny for term in deny.terms] + rules.allow
        self._terms = {name: Terms(terms, reader.normaliser) for name, reader in by_name.items() if terms}

    @classmethod
    def load(cls, path: Path | str | None, readers: Iterable[Reader]) -> Self:
        if path is None:
            return cls(PolicyFile.model_construct(format_version=1), "default", readers)
        try:
            content = Path(path).read_bytes()
            rules = PolicyFile.model_validate(tomllib.loads(content.decode("utf-8-sig")))
            return cls(rules, f"{rules.name}-{hashlib.sha256(content).hexdigest()[:8]}", readers)
        except OSError as error:
            raise PolicyError(f"policy {path}: {error.strerror}") from error
        except ValidationError as error:
            raise PolicyError(f"policy {path}: {describe(error)}") from error
        except UnicodeDecodeError as error:
            raise PolicyError(f"policy {path}: not UTF-8 at byte {error.start}") from error
        except (tomllib.TOMLDecodeError, PolicyError) as error:
            raise PolicyError(f"policy {path}: {error}") from error

    def thresholds(
        self, ensemble: Ensemble, langs: Sequence[tuple[str, ...]], scenes: Sequence[str | None]
    ) -> np.ndarray:
        """[texts or 1, review and block, labels]: the lowest of each text's languages."""
        if not self._thresholds:
            return self._resolve(ensemble, "", None)[None]
        contexts: dict[tuple[tuple[str, ...], str | None], int] = {}
        keys = zip(langs, scenes, strict=True)
        index = [contexts.setdefault(key, len(contexts)) for key in keys]
        return np.stack([np.min([self._resolve(ensemble, one, scene) for one in some], 0) for some, scene in contexts])[
            index
        ]

    def _resolve(self, ensemble: Ensemble, lang: str, scene: str | None) -> np.ndarray:
        labels = ensemble.labels
        defaults = [ensemble.thresholds[label] for label in labels]
        table = np.array([[default.review for default in defaults], [default.block for default in defaults]])
        for rule in self._thresholds:
            applies = rule.lang is None or primary(rule.lang) == lang
            if applies and rule.scene in (None, scene) and rule.label in (None, *labels):
                columns = slice(None) if rule.label is None else labels.index(rule.label)
                for row, value in enumerate((rule.review, rule.block)):
                    if value is not None:
                        table[row, columns] = math.inf if value == "never" else value
        return table

    def term_hits(self, ensemble: Ensemble, reading: Reading) -> dict[int, TermHits]:
        """Terms in each text that has any. A denied term that lies inside an allowed one does not count."""
        hits = {}
        for text, matches in self._terms[ensemble.name].find(reading).items() if self._terms else ():
            allowed = sorted((start, end) for start, end, term in matches if term >= len(self._denied_by))
            reach = [0, *accumulate((end for _, end in allowed), max)]
            denied = [
                (start, end, self._denied_by[term])
                for start, end, term in matches
                if term < len(self._denied_by) and end > reach[bisect_right(allowed, (start, math.inf))]
            ]
            hits[text] = TermHits(allowed, denied)
        return hits

    def audits(self, key: str) -> bool:
        """Whether a pass is sampled for review. It depends on the key alone, so a repeat gets the same answer."""
        digest = hashlib.blake2b(key.encode("utf-8", "surrogatepass"), digest_size=6).digest()
        return int.from_bytes(digest) < self.rules.audit_rate * 2**48
