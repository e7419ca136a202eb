"""Drives the aggregator example from outside, playing its clients and its back ends."""

import os
import random
import re
import signal
import socket
import time
import unittest
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass

from support import PATIENCE_S, STOP_SIGNALS, Address, Server, address_text, main, run, serving

PROGRAM = os.environ.get("SLEY_AGGREGATOR", "aggregator")  # It has a twin in C++.
NEVER_MS = 600_000
AMPLE_MS = 2000  # A timeout that a test waits for, and that its other requests must beat.
LARGEST = 65_507  # bytes in an IPv4 datagram
BOUND = 16_384  # requests in flight


def ident(number: int) -> bytes:
    return number.to_bytes(8, "big")


@dataclass
class Question:
    """What one back end was asked."""

    backend: socket.socket
    sender: Address
    id: bytes
    body: bytes

    def reply(self, body: bytes) -> None:
        self.backend.sendto(self.id + body, self.sender)


class AggregatorTest(unittest.TestCase):
    def setUp(self) -> None:
        self.resources = ExitStack()
        self.addCleanup(self.resources.close)

    def udp(self, host: str = "127.0.0.1", port: int = 0) -> socket.socket:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        opened = self.resources.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        opened.settimeout(PATIENCE_S)
        opened.bind((host, port))
        return opened

    def start(
        self,
        timeout_ms: int | None = NEVER_MS,
        listen: str = "127.0.0.1",
        hosts: tuple[str, str] = ("127.0.0.1", "127.0.0.1"),
    ) -> Server:
        self.backends = [self.udp(host) for host in hosts]
        arguments = [address_text((listen, 0))]
        arguments += [address_text(backend.getsockname()) for backend in self.backends]
        arguments += [str(timeout_ms)] if timeout_ms else []
        server = self.resources.enter_context(serving(PROGRAM, *arguments))
        self.client = self.udp(listen)
        self.client.connect(server.address)
        return server

    def question(self, index: int) -> Question:
        datagram, sender = self.backends[index].recvfrom(65_536)
        return Question(self.backends[index], sender, datagram[:8], datagram[8:])

    def ask(
        self, number: int, body: bytes, client: socket.socket | None = None
    ) -> tuple[Question, Question]:
        (client or self.client).send(ident(number) + body)
        first, second = self.question(0), self.question(1)
        self.assertEqual((first.body, second.body), (body, body))
        return first, second

    def expect(self, number: int, body: bytes, client: socket.socket | None = None) -> None:
        self.assertEqual((client or self.client).recv(65_536), ident(number) + body)

    def exchange(self, number: int = 999) -> None:
        """One good request. It also shows that nothing else was on its way to anyone."""
        first, second = self.ask(number, b"well?")
        first.reply(b"all ")
        second.reply(b"fine")
        self.expect(number, b"all fine")

    def test_answer_has_the_clients_id_then_body_0_then_body_1(self) -> None:
        self.start()
        first, second = self.ask(7, b"hello")
        second.reply(b"one")
        first.reply(b"zero")
        self.expect(7, b"zeroone")

    def test_bodies_may_be_empty(self) -> None:
        self.start()
        for question in self.ask(7, b""):
            question.reply(b"")
        self.expect(7, b"")

    def test_both_ip_families_work_together(self) -> None:
        self.start(listen="::1", hosts=("127.0.0.1", "::1"))
        self.exchange()

    def test_clients_may_use_the_same_id_at_once(self) -> None:
        other = self.udp()
        other.connect(self.start().address)
        mine, theirs = self.ask(1, b"mine"), self.ask(1, b"theirs", other)
        self.assertNotEqual(mine[0].id, theirs[0].id)
        for question in *theirs, *mine:
            question.reply(question.body)
        self.expect(1, b"minemine")
        self.expect(1, b"theirstheirs", other)

    def test_one_reply_alone_gives_timeout_after_100_ms(self) -> None:
        self.start(timeout_ms=None)
        for silent in 0, 1:
            began = time.monotonic()
            self.ask(silent, b"x")[1 - silent].reply(b"half")
            self.expect(silent, b"timeout")
            self.assertTrue(0.1 <= time.monotonic() - began < 3)

    def test_timeouts_run_side_by_side(self) -> None:
        self.start(timeout_ms=300)
        began = time.monotonic()
        for number in range(100):
            self.client.send(ident(number))
        for number in range(100):
            self.expect(number, b"timeout")
        self.assertTrue(0.3 <= time.monotonic() - began < 5)

    def test_runts_are_ignored(self) -> None:
        self.start()
        for size in range(8):
            self.client.send(bytes(size))
        first, second = self.ask(1, b"real")
        for size in range(8):
            first.backend.sendto(first.id[:size], first.sender)
        first.reply(b"a")
        second.reply(b"b")
        self.expect(1, b"ab")

    def test_late_replies_are_ignored(self) -> None:
        self.start(timeout_ms=AMPLE_MS)
        late = self.ask(1, b"slow")
        self.expect(1, b"timeout")
        fresh = self.ask(1, b"quick")
        for question in *late, *fresh:
            question.reply(question.body)
        self.expect(1, b"quickquick")

    def test_repeated_and_stray_replies_are_ignored(self) -> None:
        self.start()
        first, second = self.ask(1, b"x")
        first.backend.sendto(ident(12345) + b"stray", first.sender)
        first.reply(b"a")
        first.reply(b"again")
        second.reply(b"b")
        second.reply(b"again")
        self.expect(1, b"ab")
        self.exchange()

    def test_only_the_back_end_that_was_asked_can_reply(self) -> None:
        self.start()
        first, second = self.ask(1, b"x")
        for sender in self.udp(), second.backend:
            sender.sendto(first.id + b"not mine", first.sender)
        second.reply(b"b")
        first.reply(b"a")
        self.expect(1, b"ab")

    def test_a_back_end_that_is_down_disturbs_no_other_request(self) -> None:
        self.start(timeout_ms=AMPLE_MS)
        address = self.backends[1].getsockname()
        first, second = self.ask(1, b"before")
        self.backends[1].close()
        for number in 2, 3:
            self.client.send(ident(number) + b"meanwhile")
            self.question(0).reply(b"half")
        second.backend = self.backends[1] = self.udp(*address)
        first.reply(b"a")
        second.reply(b"b")
        self.expect(1, b"ab")
        self.expect(2, b"timeout")
        self.expect(3, b"timeout")
        self.client.send(ident(4) + b"after")
        for index in 0, 1:
            while (question := self.question(index)).body != b"after":
                pass
            question.reply(b"up")
        self.expect(4, b"upup")

    def test_the_largest_request_and_answer_pass_whole(self) -> None:
        self.start()
        body = random.Random(1).randbytes(LARGEST - 8)
        first, second = self.ask(1, body)
        first.reply(body[:100])
        second.reply(body[100:])
        self.expect(1, body)

    def test_an_oversized_answer_gives_timeout(self) -> None:
        self.start()
        first, second = self.ask(1, b"x")
        first.reply(bytes(LARGEST - 8))
        second.reply(b"!")
        self.expect(1, b"timeout")
        self.exchange()

    def test_a_request_too_large_for_one_back_end_gives_timeout(self) -> None:
        self.start(listen="::1", hosts=("::1", "127.0.0.1"), timeout_ms=200)
        self.client.send(ident(1) + bytes(LARGEST))
        self.question(0).reply(b"half")
        self.expect(1, b"timeout")

    def test_no_reply_is_missed_while_sends_wait_for_room(self) -> None:
        server = self.start()
        body = bytes(30_000)
        if self.client.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < 1 << 22:
            self.skipTest("net.core.rmem_max is too small for this burst")
        server.process.send_signal(signal.SIGSTOP)  # So that it meets them all at once.
        for number in range(60):
            self.client.send(ident(number) + ident(number) + body)
        server.process.send_signal(signal.SIGCONT)
        for _ in range(60):
            for index in 0, 1:
                question = self.question(index)
                question.reply(question.body[:8])
        answers = sorted(self.client.recv(100) for _ in range(60))
        self.assertEqual(answers, [ident(number) * 3 for number in range(60)])

    def fill(self, count: int) -> Iterator[tuple[Question, Question]]:
        for first in range(0, count, 128):  # Few enough for any socket buffer.
            for number in range(first, first + 128):
                self.client.send(ident(number))
            yield from [(self.question(0), self.question(1)) for _ in range(128)]

    @unittest.skipIf(
        "thread" in os.environ.get("SLEY_SANITIZE", ""),
        "ThreadSanitizer runs out of memory mappings with this many tasks",
    )
    def test_at_the_bound_it_stops_receiving_until_a_request_ends(self) -> None:
        self.start()
        waiting = list(self.fill(BOUND))
        self.client.send(ident(BOUND) + b"one too many")
        self.backends[0].settimeout(0.2)
        self.assertRaises(TimeoutError, self.question, 0)
        self.backends[0].settimeout(PATIENCE_S)
        for question in waiting[5]:
            question.reply(b"ok")
        self.expect(5, b"okok")
        self.assertEqual(self.question(0).body, b"one too many")

    def test_shuffled_and_repeated_replies_find_their_requests(self) -> None:
        self.start()
        chance = random.Random(2)
        for _ in range(20):
            bodies = [chance.randbytes(chance.choice([0, 5, 5, 5, 300])) for _ in range(40)]
            questions = [q for n, body in enumerate(bodies) for q in self.ask(n, body)]
            questions += chance.sample(questions, 20)
            chance.shuffle(questions)
            for question in questions:
                question.reply(question.body + bytes([self.backends.index(question.backend)]))
            self.assertEqual(
                sorted(self.client.recv(1000) for _ in bodies),
                [ident(n) + body + b"\0" + body + b"\1" for n, body in enumerate(bodies)],
            )

    def test_a_signal_ends_it_cleanly_and_answers_what_was_in_flight(self) -> None:
        # Many times, so that some signals arrive just as the server first goes to sleep.
        for signo in STOP_SIGNALS * 25:
            server = self.start()
            self.ask(1, b"x")
            self.assertEqual(server.stop(signo), (0, ""))
            self.expect(1, b"timeout")

    def test_it_can_be_started_again_on_its_port_at_once(self) -> None:
        backend, listen = address_text(self.udp().getsockname()), "127.0.0.1:0"
        for _ in range(5):
            with serving(PROGRAM, listen, backend, backend) as server:
                self.assertIn(listen, ["127.0.0.1:0", address_text(server.address)])
                listen = address_text(server.address)

    def test_with_no_arguments_it_shows_itself_at_work(self) -> None:
        demo = run(PROGRAM)
        for _ in range(3):  # A stall of 100 ms rightly makes the first request time out.
            if re.search(r"hello +-> timeout +\d{3,}\.", demo.stdout):
                demo = run(PROGRAM)
        self.assertEqual((demo.returncode, demo.stderr), (0, ""))
        self.assertRegex(demo.stdout, r"hello +-> HELLOolleh")
        self.assertRegex(demo.stdout, r"anyone\? +-> timeout")
        self.assertRegex(demo.stdout, r"[1-9]\d* successes.* [1-9]\d* requests/s")
        self.assertRegex(demo.stdout, r"latency: median \d")

    def test_bad_arguments_are_named(self) -> None:
        taken = address_text(self.udp().getsockname())
        free, backend = "127.0.0.1:0", address_text(self.udp().getsockname())
        for arguments, complaint in [
            ([free], "usage:"),
            ([free, backend, backend, "1", "2"], "usage:"),
            (["127.0.0.1", backend, backend], "no port"),
            ([free, "127.0.0.1:70000", backend], "0 to 65535"),
            ([free, backend, "127.0.0.1:0"], "port 0"),
            ([free, backend, backend, "soon"], "TIMEOUT_MS must"),
            ([free, backend, backend, "-5"], "TIMEOUT_MS must"),
            ([free, backend, backend, "9" * 30], "TIMEOUT_MS must"),
            ([taken, backend, backend], re.escape(taken) + ".*in use"),
        ]:
            with self.subTest(arguments):
                refused = run(PROGRAM, *arguments)
                self.assertGreater(refused.returncode, 0)
                self.assertEqual(refused.stdout, "")
                self.assertRegex(refused.stderr, complaint)


if __name__ == "__main__":
    main()
