"""The clients of the web server that speak HTTP/2. Each public coroutine is one visit."""

import asyncio
import random
import struct
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from ground import noise, require, some_size, verify
from stream_clients import Https, Link, visit

DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY, WINDOW_UPDATE = 0, 1, 3, 4, 7, 8
END_STREAM, END_HEADERS, CANCEL = 1, 4, 8
FIRST_WINDOW, MOST_WINDOW, MOST_PAYLOAD = 65535, 2**31 - 1, 16384
GET, POST, STATUS_200 = b"\x82", b"\x83", b"\x88"  # From HPACK's static table.


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


@dataclass
class Connection:
    link: Link
    next_stream: int = 1
    due: dict[int, memoryview] = field(default_factory=dict)  # What each stream has yet to bring.

    def head(self, method: bytes, path: str, flags: int) -> bytes:
        block = method + b"\x87\x01\x09localhost\x04" + bytes([len(path)]) + path.encode()
        self.next_stream += 2
        return frame(HEADERS, END_HEADERS | flags, self.next_stream - 2, block)

    def get(self, name: str, expected: bytes) -> int:
        stream = self.next_stream
        self.due[stream] = memoryview(expected)
        self.link.writer.write(self.head(GET, f"/{name}", END_STREAM))
        return stream

    def echo(self, body: bytes) -> bytes:
        """Give the frames of a request that fits its first window."""
        stream = self.next_stream
        self.due[stream] = memoryview(body)
        pieces = [frame(DATA, 0, stream, body[at:at + MOST_PAYLOAD])
                  for at in range(0, len(body), MOST_PAYLOAD)]
        return self.head(POST, "/echo", 0) + b"".join(pieces) + frame(DATA, END_STREAM, stream)

    def cancel(self, stream: int) -> None:
        self.due.pop(stream, None)
        self.link.writer.write(frame(RST_STREAM, 0, stream, CANCEL.to_bytes(4)))

    async def step(self) -> None:
        header = await self.link.reader.readexactly(9)
        payload = await self.link.reader.readexactly(int.from_bytes(header[:3]))
        kind, flags, stream = struct.unpack(">BBI", header[3:])
        if kind == GOAWAY:
            require(payload[4:8] == bytes(4), f"the server found fault: {payload!r}")
            raise ConnectionAbortedError("the server tired of waiting")
        if stream not in self.due or kind not in (DATA, HEADERS, RST_STREAM):
            return
        if kind == RST_STREAM or (kind == HEADERS and payload[:1] != STATUS_200):
            raise ConnectionAbortedError(f"the server gave a stream up: {payload[:20]!r}")
        if kind == DATA:
            verify(payload, bytes(self.due[stream][:len(payload)]))
            self.due[stream] = self.due[stream][len(payload):]
            if not flags & END_STREAM:
                self.link.writer.write(frame(WINDOW_UPDATE, 0, stream, len(payload).to_bytes(4)))
        if flags & END_STREAM:
            require(not self.due.pop(stream), "a response ended early")

    async def finish(self, pause_s: float = 0) -> None:
        while self.due:
            await asyncio.sleep(pause_s)
            await self.step()


class Http2(Https):
    """Its `tls` offers h2."""

    @asynccontextmanager
    async def connect(self, window: int = FIRST_WINDOW) -> AsyncIterator[Connection]:
        async with visit(self.address, self.tls) as link:
            require(link.writer.get_extra_info("ssl_object").selected_alpn_protocol() == "h2",
                    "the server did not choose h2")
            link.writer.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
                              + frame(SETTINGS, 0, 0, struct.pack(">HI", 4, window))
                              + frame(WINDOW_UPDATE, 0, 0, (MOST_WINDOW // 2).to_bytes(4)))
            yield Connection(link)

    def get_all(self, connection: Connection, names: list[str]) -> list[int]:
        return [connection.get(name, self.files[name]) for name in names]

    async def steady(self) -> None:
        async with self.connect() as connection:
            for _ in range(some_size(5)):
                self.get_all(connection, self.some_names(some_size(16)))
                connection.link.writer.write(connection.echo(noise(some_size(FIRST_WINDOW))))
                await connection.finish()

    async def slow(self) -> None:
        async with self.connect(window=4096) as connection:
            await connection.link.trickle(connection.echo(noise(20)))
            self.get_all(connection, ["70000"])
            await connection.finish(pause_s=0.01)

    async def silent(self) -> None:
        """With no request, or with one whose window stays closed."""
        start = time.monotonic()
        async with self.connect(window=0) as connection:
            self.get_all(connection, ["70000"] * random.randrange(2))
            with suppress(ConnectionAbortedError):
                while True:
                    await connection.step()
            require(time.monotonic() >= start + self.idle_s, "dropped before the limit")

    async def flooding(self) -> None:
        """Opens every stream that it may, and fills the buffers on the way before it reads."""
        async with self.connect(window=MOST_WINDOW // 2) as connection:
            self.get_all(connection, [str(1 << 20)] * 6 + self.some_names(94))
            await asyncio.sleep(0.2)
            await connection.finish()

    async def resetting(self) -> None:
        """Resets some streams, whose neighbours must go on, and then the connection."""
        async with self.connect() as connection:
            doomed = self.get_all(connection, [str(1 << 20)] * 4)
            self.get_all(connection, self.some_names(4))
            for stream in doomed:
                for _ in range(random.randrange(4)):
                    await connection.step()
                connection.cancel(stream)
            await connection.finish()
            self.get_all(connection, [str(1 << 20)])
            await connection.step()
            connection.link.reset()
