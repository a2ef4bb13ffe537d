"""Errors whose message is written for the user. The command line prints them as one line."""

from pydantic import ValidationError


class TextShieldError(Exception):
    pass


class InputError(TextShieldError):
    """A file, setting or argument cannot be used as given."""


class PolicyError(TextShieldError):
    """A policy file cannot be read, or does not fit the model."""


class RepositoryError(TextShieldError):
    """A model repository is missing, damaged or of an unknown format."""


class EngineUnavailable(TextShieldError):
    """The engine cannot answer now. The same request may succeed later."""


class InferenceError(TextShieldError):
    """The engine refused or failed this request."""


def describe(error: ValidationError) -> str:
    """Name each faulty field without repeating its value, which may be a secret or a comment."""
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" if fault["loc"] else fault["msg"]
        for fault in error.errors()
    )
