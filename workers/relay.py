"""A stand-in for the network between workers and plaintext brokers, which tests and the soak can cut."""

import asyncio
import ssl
import struct
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, Self

from .processes import LOOPBACK
from .traffic import Traffic

METADATA, FIND_COORDINATOR = 3, 10  # the requests whose answers hold addresses

Exchange = Callable[[bytes], Awaitable[bytes]]


def _on_wire(host: str, port: int) -> bytes:
    return struct.pack(f">h{len(host)}si", len(host), host.encode(), port)


async def _read(stream: asyncio.StreamReader) -> bytes:
    size = int.from_bytes(await stream.readexactly(4))
    if size > 100_000_000:  # as a broker does with a TLS greeting on a plaintext port
        raise ConnectionError
    return await stream.readexactly(size)


def _write(stream: asyncio.StreamWriter, frame: bytes) -> None:
    stream.write(len(frame).to_bytes(4) + frame)


class Relay:
    """Listens on loopback for each broker, and puts those addresses into the brokers' answers."""

    def __init__(self, traffic: Traffic, tls: ssl.SSLContext | None = None) -> None:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._open = True
        self._connections: set[asyncio.Task[Any]] = set()
        self._servers, self._renames, self.addresses = [], {}, []
        for broker in traffic.producer.list_topics(timeout=30).brokers.values():
            place: Any = broker.host, broker.port
            self._servers.append(self._call(asyncio.start_server(partial(self._serve, *place), LOOPBACK, 0, ssl=tls)))
            port = self._servers[-1].sockets[0].getsockname()[1]
            self._renames[_on_wire(*place)] = _on_wire(LOOPBACK, port)
            self.addresses.append(f"{LOOPBACK}:{port}")

    def _call(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.cut()
        for server in self._servers:
            self._loop.call_soon_threadsafe(server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self) -> None:
        """Drop every connection, and each new one, until `mend`."""

        async def drop() -> None:
            self._open = False
            for connection in self._connections:
                connection.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

        self._call(drop())

    def mend(self) -> None:
        self._open = True

    async def answer(self, request: bytes, ask_broker: Exchange) -> bytes:
        """One request and its answer, both without their size. Override this to play a stricter broker."""
        answer = await ask_broker(request)
        if int.from_bytes(request[:2]) in (METADATA, FIND_COORDINATOR):
            for real, ours in self._renames.items():
                answer = answer.replace(real, ours)
        return answer

    async def _serve(self, host: str, port: int, requests: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        task: Any = asyncio.current_task()
        self._connections.add(task)
        streams = [client]
        with suppress(OSError, EOFError, asyncio.CancelledError):
            answers, broker = await asyncio.open_connection(host, port)
            streams.append(broker)

            async def ask_broker(request: bytes) -> bytes:
                _write(broker, request)
                return await _read(answers)

            while self._open:
                _write(client, await self.answer(await _read(requests), ask_broker))
        for stream in streams:
            stream.transport.abort()
        self._connections.discard(task)
