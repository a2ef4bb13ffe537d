"""Serving: texts in, verdicts out. Nothing here imports torch, except the `networks` subpackage."""

import os

from .moderator import MAX_CHARACTERS, Moderator

__all__ = ["MAX_CHARACTERS", "Moderator"]

# ONNX Runtime would report its use to its makers. A local Triton inherits this too.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
