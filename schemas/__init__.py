"""The records that TextShield reads and writes."""

from .verdict import Action, Edit, Reason, Verdict

__all__ = ["Action", "Edit", "Reason", "Verdict"]
