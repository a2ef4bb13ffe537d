"""The engine that asks a Triton server, over gRPC."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import tritonclient.grpc as blocking
import tritonclient.grpc.aio as aio
from tritonclient.utils import InferenceServerException

from ..schemas.errors import EngineUnavailable, InferenceError, InputError
from ..schemas.settings import Settings
from .engine import Outputs
from .repository import IDS

CHANNEL_OPTIONS = [
    ("grpc.max_send_message_length", -1),
    ("grpc.max_receive_message_length", -1),
    # gRPC's own backoff grows to two minutes, which a worker would sit out after Triton is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.enable_http_proxy", 0),  # comments must not follow an `http_proxy` that was set for downloads
    ("grpc.lb_policy_name", "round_robin"),  # a name with several addresses is several servers
]
# These say nothing about the request: the server is away, overloaded or shutting down.
PASSING = {"UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED", "RESOURCE_EXHAUSTED", "ABORTED"}


class ModelMissing(EngineUnavailable):
    """The server answers, but has not loaded this ensemble. It also says so while it shuts down."""


class TritonEngine:
    def __init__(
        self,
        address: str,
        *,
        timeout: float = 20,
        tls: bool = False,
        ca: Path | None = None,
        cert: Path | None = None,
        key: Path | None = None,
    ) -> None:
        if "/" in address or not address.rpartition(":")[2].isdigit():
            raise InputError(f"Triton's address must be HOST:PORT, not {address!r}")
        if (cert is None) != (key is None):
            raise InputError("mutual TLS to Triton needs both --triton-cert and --triton-key")
        self.address = address
        self._timeout = timeout
        self._options: dict[str, Any] = {
            "url": address,
            "ssl": tls or ca is not None or cert is not None,
            "root_certificates": ca,
            "certificate_chain": cert,
            "private_key": key,
            "channel_args": CHANNEL_OPTIONS,
        }
        self._async: tuple[asyncio.AbstractEventLoop, aio.InferenceServerClient] | None = None

    @classmethod
    def from_settings(cls, settings: Settings) -> Self | None:
        """None when no Triton is named."""
        if settings.triton is None:
            return None
        return cls(
            settings.triton,
            timeout=settings.triton_timeout,
            tls=settings.triton_tls,
            ca=settings.triton_ca,
            cert=settings.triton_cert,
            key=settings.triton_key,
        )

    @cached_property
    def _client(self) -> blocking.InferenceServerClient:
        return blocking.InferenceServerClient(**self._options)

    def infer(self, ensemble: str, ids: np.ndarray) -> Outputs:
        with self._errors(ensemble):
            result = self._client.infer(ensemble, _inputs(ids), client_timeout=self._timeout)
        return _outputs(result, ensemble, len(ids))

    async def ainfer(self, ensemble: str, ids: np.ndarray) -> Outputs:
        loop = asyncio.get_running_loop()
        if self._async is None or self._async[0] is not loop:  # a channel belongs to the loop that opened it
            self._async = loop, aio.InferenceServerClient(**self._options)
        with self._errors(ensemble):
            result = await self._async[1].infer(ensemble, _inputs(ids), client_timeout=self._timeout)
        return _outputs(result, ensemble, len(ids))

    @contextmanager
    def _errors(self, ensemble: str) -> Iterator[None]:
        try:
            yield
        except InferenceServerException as error:
            status = (error.status() or "").removeprefix("StatusCode.")
            message = " ".join((error.message() or status).split())
            if status == "NOT_FOUND":
                raise ModelMissing(
                    f"Triton at {self.address} has no model {ensemble}: give it the same model repository"
                ) from error
            if status in PASSING:
                raise EngineUnavailable(f"Triton at {self.address} is unavailable: {message}") from error
            raise InferenceError(f"Triton failed to run {ensemble}: {message}") from error


def _inputs(ids: np.ndarray) -> list[blocking.InferInput]:
    return [blocking.InferInput(IDS, list(ids.shape), "INT32").set_data_from_numpy(ids)]


def _outputs(result: Any, ensemble: str, rows: int) -> Outputs:
    outputs = {}
    for name in (output.name for output in result.get_response().outputs):
        try:
            outputs[name] = array = result.as_numpy(name)
        except ValueError:  # a broken Python backend sends the shape without the data
            array = None
        if array is None or len(array) != rows:
            raise InferenceError(f"Triton's answer for {ensemble} lacks {name}")
    if not outputs:
        raise InferenceError(f"Triton's answer for {ensemble} is empty")
    return outputs
