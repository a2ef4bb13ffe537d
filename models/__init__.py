"""Serving: texts in, verdicts out. Nothing here imports torch, except the `networks` subpackage."""

from .moderator import MAX_CHARACTERS, Moderator

__all__ = ["MAX_CHARACTERS", "Moderator"]
