"""The clients of the proxy and of the HTTP servers. Each public coroutine is one visit."""

import asyncio
import errno
import random
import re
import socket
import ssl
import struct
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ground import PATIENCE_S, Address, Fault, noise, require, some_size, tally, verify

IP_BIND_ADDRESS_NO_PORT = 24
FROM_ONE_ADDRESS = 5000  # Connections. An address has some 28,000 ports.


def reset_at_close(client: socket.socket) -> None:
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@dataclass
class Link:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def expect(self, data: bytes, pause_s: float = 0) -> None:
        """Read `data` in eight pieces, with a pause before each."""
        step = len(data) // 8 + 1
        for at in range(0, len(data), step):
            await asyncio.sleep(pause_s)
            piece = data[at:at + step]
            verify(await self.reader.readexactly(len(piece)), piece)

    async def trickle(self, data: bytes) -> None:
        """A byte every 5 ms. Where this client is kept from running, it catches up."""
        start, sent = time.monotonic(), 0
        while sent < len(data):
            await asyncio.sleep(0.005)
            due = int((time.monotonic() - start) / 0.005)
            self.writer.write(data[sent:due])
            sent = due

    async def expect_end(self) -> None:
        verify(await self.reader.read(1), b"")

    async def expect_drop(self, earliest: float) -> None:
        with suppress(ConnectionError):
            await self.expect_end()
        require(time.monotonic() >= earliest, "dropped before the idle limit")

    def reset(self) -> None:
        if not self.writer.is_closing():
            reset_at_close(self.writer.get_extra_info("socket"))


@asynccontextmanager
async def visit(address: Address, tls: ssl.SSLContext | None = None) -> AsyncIterator[Link]:
    """A connection. On a loaded machine a client can be so late that it is rightly dropped."""
    start = time.monotonic()
    link = Link(*await asyncio.open_connection(*address))
    tally["connections"] += 1
    try:
        if tls:
            await link.writer.start_tls(tls, server_hostname="localhost")
        yield link
    except (ConnectionError, asyncio.IncompleteReadError) as error:
        raise Cut(start) from error
    except OSError as error:
        if error.errno != errno.ENOTCONN:  # That is how a shutdown reports an earlier reset.
            raise
        raise Cut(start) from error
    finally:
        if link.writer.transport:
            link.writer.transport.abort()


class Cut(Fault):
    """The server ended a connection that was still in use."""

    def __init__(self, start: float) -> None:
        self.after_s = time.monotonic() - start
        super().__init__(f"cut off after {self.after_s:.3f} s")


@dataclass
class Proxy:
    """Behind the proxy is an echo server."""

    address: Address
    idle_s: float

    async def steady(self) -> None:
        async with visit(self.address) as link:
            for _ in range(some_size(20)):
                data = noise(some_size(100_000))
                link.writer.write(data)
                await link.expect(data)
            link.writer.write_eof()
            await link.expect_end()

    async def slow(self) -> None:
        async with visit(self.address) as link:
            few, many = noise(40), noise(some_size(1 << 20))
            await link.trickle(few)
            link.writer.write(many)
            await link.expect(few + many, pause_s=0.03)

    async def silent(self) -> None:
        start = time.monotonic()
        async with visit(self.address) as link:
            await link.expect_drop(start + self.idle_s)

    async def flooding(self) -> None:
        """Fills the buffers on the way before it reads anything."""
        async with visit(self.address) as link:
            data = noise(10 << 20)
            link.writer.write(data)
            link.writer.write_eof()
            await asyncio.sleep(0.2)
            await link.expect(data)
            await link.expect_end()

    async def resetting(self) -> None:
        async with visit(self.address) as link:
            data = noise(some_size(1 << 20) - 1)
            link.writer.write(data)
            await link.expect(data[:random.randint(0, len(data))])
            link.reset()


def request(name: str) -> bytes:
    return f"GET /{name} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def verify_head(head: bytes, kind: str, size: int) -> None:
    head = re.sub(rb"(ETag|Last-Modified|Accept-Ranges|X-Content-Type-Options): .*\r\n", b"", head)
    date = re.search(rb"Date: \w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT", head)
    verify(head, b"HTTP/1.1 200 OK\r\n%b\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
           % (date[0] if date else b"a date", kind.encode(), size))


async def echo_on_websocket(link: Link) -> None:
    """The frames have a mask of zeros, and a size that takes two bytes."""
    link.writer.write(b"GET /ws HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\n"
                      b"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                      b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
    if not (await link.reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 101 "):
        raise ConnectionAbortedError("the server did not upgrade")
    for _ in range(some_size(10)):
        message = noise(125 + some_size(60_000))
        size = len(message).to_bytes(2)
        link.writer.write(b"\x82\xfe" + size + bytes(4) + message)
        await link.expect(b"\x82\x7e" + size + message)


def make_site(folder: Path) -> dict[str, bytes]:
    files = {str(size): noise(size) for size in (0, 1, 100, 4096, 16385, 70_000, 1 << 20)}
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    return files


@dataclass
class Https:
    address: Address
    idle_s: float
    tls: ssl.SSLContext
    files: dict[str, bytes]

    def some_names(self, count: int) -> list[str]:
        names = list(self.files)
        return random.choices(names, [1 / (len(self.files[n]) + 20_000) for n in names], k=count)

    async def expect(self, link: Link, name: str, pause_s: float = 0) -> None:
        await self.expect_body(link, self.files[name], pause_s)

    async def expect_body(self, link: Link, body: bytes, pause_s: float = 0) -> None:
        head = await link.reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"HTTP/1.1 408 "):
            raise ConnectionAbortedError("the server tired of waiting for the request")
        verify_head(head, "application/octet-stream", len(body))
        await link.expect(body, pause_s)

    async def steady(self) -> None:
        async with visit(self.address, self.tls) as link:
            for name in self.some_names(some_size(20)):
                link.writer.write(request(name))
                await self.expect(link, name)
            body = noise(some_size(1 << 20))
            link.writer.write(b"POST /echo HTTP/1.1\r\nHost: localhost\r\n"
                              b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            await self.expect_body(link, body)
            await echo_on_websocket(link)

    async def slow(self) -> None:
        async with visit(self.address, self.tls) as link:
            name = random.choice(list(self.files))
            await link.trickle(request(name))
            await self.expect(link, name, pause_s=0.03)

    async def silent(self) -> None:
        """Before the handshake, or after it."""
        start = time.monotonic()
        async with visit(self.address, random.choice([None, self.tls])) as link:
            await link.expect_drop(start + self.idle_s)

    async def flooding(self) -> None:
        async with visit(self.address, self.tls) as link:
            names = [str(1 << 20)] * 6 + self.some_names(100)
            link.writer.write(b"".join(map(request, names)))
            await asyncio.sleep(0.2)
            for name in names:
                await self.expect(link, name)

    async def resetting(self) -> None:
        """Within the handshake, or within an answer."""
        if random.random() < 0.5:
            async with visit(self.address) as link:
                link.writer.write(self.hello()[:some_size(1000)])
                await asyncio.sleep(random.random() / 200)
                link.reset()
            return
        async with visit(self.address, self.tls) as link:
            names = self.some_names(1) + [str(1 << 20)] * 2
            link.writer.write(b"".join(map(request, names)))
            await self.expect(link, names[0])
            link.reset()

    def hello(self) -> bytes:
        output = ssl.MemoryBIO()
        with suppress(ssl.SSLWantReadError):
            self.tls.wrap_bio(ssl.MemoryBIO(), output, server_hostname="localhost").do_handshake()
        return output.read()


def hold(address: Address, count: int, again: Callable[[], bool]) -> None:
    """Open `count` connections, use all at once until `again` says no, and reset every other."""
    with ExitStack() as opened:
        clients = []
        for i in range(count):
            client = opened.enter_context(socket.socket())
            client.settimeout(PATIENCE_S)
            client.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
            client.bind((f"127.0.0.{2 + i // FROM_ONE_ADDRESS}", 0))
            client.connect(address)
            if i % 2:
                reset_at_close(client)
            clients.append(client)
        greet(clients)
        while again():
            greet(clients)
    tally["connections"] += count


def greet(clients: list[socket.socket]) -> None:
    greeting = b"Hello, World!"
    for client in clients:
        client.sendall(request(""))
    for client in clients:
        answer = b""
        while not answer.endswith(greeting):
            piece = client.recv(256)
            require(piece, f"a held connection ended after {answer!r}")
            answer += piece
        verify_head(answer[:-len(greeting)], "text/plain", len(greeting))
