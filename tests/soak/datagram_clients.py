"""The aggregator's clients and back ends. A request's first byte tells the back ends how to act."""

import asyncio
import random
import socket
import threading
import time
from contextlib import suppress

from ground import PATIENCE_S, TIMEOUT_S, Address, noise, require, some_size, tally, verify

PROMPT, SLOW, SILENT, LATE, TWICE, THRICE = range(6)
ID_SIZE = 8
UDP_SEGMENT, SEGMENTS = 103, 64  # The option by which one send carries this many datagrams.

# For each body whose answer is checked for a wrong timeout: when the back ends replied to it.
replied_at: dict[bytes, list[float]] = {}


def udp_socket() -> socket.socket:
    opened = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
    opened.setblocking(False)
    opened.bind(("127.0.0.1", 0))
    return opened


class Backend:
    """The first answers with the body, and the second with the body reversed.

    Each has a thread, since on a loaded machine the clients' loop cannot keep time."""

    def __init__(self, second: bool) -> None:
        self.second = second
        self.socket = udp_socket()
        self.socket.setblocking(True)
        self.loop = asyncio.get_running_loop()
        threading.Thread(target=self.answer, daemon=True).start()

    def answer(self) -> None:
        while True:
            datagram, sender = self.socket.recvfrom(65536)
            body = datagram[ID_SIZE:]
            reply = datagram[:ID_SIZE] + (body[::-1] if self.second else body)
            manner = body[0] if self.second else PROMPT
            if copies := {PROMPT: 1, TWICE: 2, THRICE: 3}.get(manner):
                self.send(body, reply, sender, copies)
            if delay := {SLOW: TIMEOUT_S / 4, LATE: TIMEOUT_S * 2}.get(manner):
                self.loop.call_soon_threadsafe(
                    self.loop.call_later, delay, self.send, body, reply, sender, 1)

    def send(self, body: bytes, reply: bytes, to: Address, copies: int) -> None:
        for _ in range(copies):
            self.socket.sendto(reply, to)
        replied_at.get(body, []).append(time.monotonic())


class Aggregator:
    """Visits come one at a time, so that only a flood can fill a socket's buffer."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.asked = 0
        self.waiting: dict[bytes, tuple[bytes, float]] = {}
        self.socket = udp_socket()
        self.socket.connect(address)
        # Connected to itself, it has the kernel refuse the aggregator's answers.
        self.refusing = udp_socket()
        self.refusing.connect(self.refusing.getsockname())

    def ask(self, manner: int, size: int, lossy: bool = False) -> bytes:
        """`lossy` says that a full socket buffer may drop the replies."""
        self.asked += 1
        ident = self.asked.to_bytes(ID_SIZE, "big")
        body = bytes([manner]) + ident + noise(size)
        self.waiting[ident] = body, time.monotonic()
        if not lossy:
            replied_at[body] = []
        self.socket.send(ident + body)
        return ident

    async def take_answer(self) -> bytes | None:
        """Give the request's id, or None if it timed out."""
        answer = await asyncio.get_running_loop().sock_recv(self.socket, 65536)
        ident = answer[:ID_SIZE]
        require(ident in self.waiting, f"an answer that nobody waits for: {answer[:40]!r}")
        body, asked_at = self.waiting.pop(ident)
        replies = replied_at.pop(body, [])
        tally["datagrams"] += 1
        if answer[ID_SIZE:] == b"timeout":
            require(time.monotonic() - asked_at >= TIMEOUT_S, "an early timeout")
            in_time = len(replies) == 2 and max(replies) < asked_at + TIMEOUT_S * 0.75
            require(not in_time, "a timeout, though both replies had come in time")
            return None
        require(body[0] != SILENT, "an answer from a back end that gave none")
        verify(answer[ID_SIZE:], body + body[::-1])
        return ident

    async def exchange(self, manners: list[int], most: int) -> None:
        asked = {self.ask(manner, some_size(most)) for manner in manners}
        while not asked.isdisjoint(self.waiting):
            await self.take_answer()

    async def steady(self) -> None:
        for _ in range(10):
            await self.exchange(random.choices([PROMPT, TWICE], k=16), 1400)
        await self.exchange([PROMPT], 30_000)

    async def slow(self) -> None:
        await self.exchange(random.choices([SLOW, LATE], k=16), 200)

    async def silent(self) -> None:
        self.socket.send(noise(random.randrange(ID_SIZE)))  # Too short to be answered.
        await self.exchange([SILENT] * 16, 200)

    async def flooding(self) -> None:
        """The kernel may drop some of these."""
        for _ in range(1000):
            self.ask(random.choice([PROMPT, SILENT]), some_size(200), lossy=True)
        await self.recover()

    async def recover(self) -> None:
        """After a flood. It ends once a later request has come through."""
        while True:
            last = self.ask(PROMPT, 1, lossy=True)
            with suppress(TimeoutError):
                while last in self.waiting:
                    async with asyncio.timeout(TIMEOUT_S * 2):
                        if await self.take_answer() == last:
                            await self.drain()
                            return

    async def drain(self) -> None:
        """Take the flood's timeouts. Any that come later still are checked then."""
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout(TIMEOUT_S * 1.5):
                    await self.take_answer()

    async def resetting(self) -> None:
        for _ in range(16):
            self.refusing.sendto(noise(ID_SIZE) + bytes([PROMPT]), self.address)
        await self.exchange([PROMPT], 200)

    async def delayed(self) -> None:
        """Many requests wait at once, so that a stall can come between them and their replies."""
        await self.exchange([SLOW] * 100, 20)


def overload(address: Address, seconds: float) -> None:
    """Offer the aggregator more requests than it may have in flight, and than its buffer holds.

    Half of them are answered three times, and half hold their place until the timeout."""
    def body_of(ident: bytes) -> bytes:
        return bytes([THRICE if ident[-1] % 2 else SILENT]) + ident

    with udp_socket() as client:
        client.connect(address)
        client.setsockopt(socket.SOL_UDP, UDP_SEGMENT, 2 * ID_SIZE + 1)
        until = time.monotonic() + seconds
        sent = good = 0
        while time.monotonic() < until or not good:
            require(time.monotonic() < until + PATIENCE_S, "no good answer under overload")
            with suppress(BlockingIOError):
                for _ in range(64):
                    idents = [(sent + i).to_bytes(ID_SIZE, "big") for i in range(SEGMENTS)]
                    client.send(b"".join(ident + body_of(ident) for ident in idents))
                    sent += SEGMENTS
            with suppress(BlockingIOError):
                while answer := client.recv(256):
                    if answer[ID_SIZE:] != b"timeout":
                        body = body_of(answer[:ID_SIZE])
                        require(body[0] != SILENT, "an answer from a back end that gave none")
                        verify(answer[ID_SIZE:], body + body[::-1])
                        good += 1
        tally.update(offered=sent, served=good)
