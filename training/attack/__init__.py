"""Attacks on a classifier. Each is a ranking of words, candidates for a word and constraints, under one search."""

from .outcomes import CAUGHT, Attempt, Victim, caught, summarise, transfer, within
from .search import Method, Rules, attack

__all__ = ["CAUGHT", "Attempt", "Method", "Rules", "Victim", "attack", "caught", "summarise", "transfer", "within"]
