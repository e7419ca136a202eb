"""The echo server, as its clients and its operator see it."""

import random
import socket
import struct
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from support import PATIENCE_S, STOP_SIGNALS, Server, address_text, main, run, serving

LOOPBACK = "127.0.0.1:0"


def has_ipv6() -> bool:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def connect(server: Server) -> socket.socket:
    return socket.create_connection(server.address, timeout=PATIENCE_S)


def receive(client: socket.socket, size: int) -> bytes:
    """Read `size` bytes, or fewer if the connection ends."""
    data = bytearray()
    while len(data) < size and (piece := client.recv(min(size - len(data), 1 << 16))):
        data += piece
    return bytes(data)


def send_until_stalled(client: socket.socket, most: int) -> int:
    """Send zeros without reading, and return how many were taken."""
    sent = 0
    client.settimeout(0.3)
    try:
        while sent < most:
            sent += client.send(bytes(1 << 16))
    except TimeoutError:
        pass
    client.settimeout(PATIENCE_S)
    return sent


class EchoTest(unittest.TestCase):
    def assert_echoes(self, client: socket.socket, data: bytes = b"hello\n") -> None:
        client.sendall(data)
        self.assertEqual(receive(client, len(data)), data)

    def assert_serves(self, server: Server) -> None:
        with connect(server) as client:
            self.assert_echoes(client)

    def assert_refused(self, *arguments: str, saying: str) -> None:
        result = run("echo", *arguments)
        self.assertIn(result.returncode, (1, 2), result.stderr)
        self.assertEqual(result.stdout, "")
        self.assertIn(saying, result.stderr.lower())

    def test_any_bytes_come_back(self) -> None:
        with serving("echo", LOOPBACK) as server, connect(server) as client:
            self.assertEqual(server.address[0], "127.0.0.1")
            for data in (b"x", b"no newline", bytes(range(256)), "naïve 文字\r\n".encode()):
                self.assert_echoes(client, data)

    @unittest.skipUnless(has_ipv6(), "there is no IPv6 loopback address")
    def test_serves_ipv6(self) -> None:
        with serving("echo", "[::1]:0") as server:
            self.assertEqual(server.address[0], "::1")
            self.assert_serves(server)

    def test_large_upload_comes_back_whole_after_a_half_close(self) -> None:
        data = random.Random(1).randbytes(16 << 20)
        with serving("echo", LOOPBACK) as server, connect(server) as client:
            with ThreadPoolExecutor(1) as reader:
                echoed = reader.submit(receive, client, len(data) + 1)
                client.sendall(data)
                client.shutdown(socket.SHUT_WR)
                self.assertTrue(echoed.result() == data, "the echo differs from the upload")

    def test_each_of_many_clients_gets_its_own_bytes(self) -> None:
        with serving("echo", LOOPBACK) as server, ExitStack() as stack:
            clients = {b"client %d" % i: stack.enter_context(connect(server)) for i in range(300)}
            for name, client in clients.items():
                client.sendall(name)
            for name, client in reversed(clients.items()):
                self.assertEqual(receive(client, len(name)), name)

    def test_client_that_does_not_read_is_slowed_and_holds_up_nobody(self) -> None:
        most = 256 << 20
        with serving("echo", LOOPBACK) as server, connect(server) as slow:
            sent = send_until_stalled(slow, most)
            self.assertLess(sent, most)
            self.assert_serves(server)
            slow.shutdown(socket.SHUT_WR)
            self.assertEqual(len(receive(slow, sent + 1)), sent)

    def test_clients_that_vanish_disturb_nobody(self) -> None:
        with serving("echo", LOOPBACK) as server, connect(server) as steady:
            for size in (0, 1, 100_000) * 10:
                with connect(server) as rude:
                    rude.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    rude.sendall(bytes(size))
            self.assert_echoes(steady)
            self.assert_serves(server)
            self.assertEqual(server.stop(), (0, ""))

    def test_signal_ends_it_cleanly_as_soon_as_it_has_announced_itself(self) -> None:
        for signo in STOP_SIGNALS * 5:
            with self.subTest(signo.name), serving("echo", LOOPBACK) as server:
                self.assertEqual(server.stop(signo), (0, ""))

    def test_signal_ends_it_cleanly_with_a_client_connected(self) -> None:
        for signo in STOP_SIGNALS:
            with self.subTest(signo.name), serving("echo", LOOPBACK) as server:
                with connect(server) as client:
                    self.assert_echoes(client)
                    self.assertEqual(server.stop(signo), (0, ""))

    def test_restarts_on_the_same_port_at_once(self) -> None:
        with serving("echo", LOOPBACK) as first, connect(first) as client:
            self.assert_echoes(client)
            self.assertEqual(first.stop(), (0, ""))
            with serving("echo", address_text(first.address)) as second:
                self.assertEqual(second.address, first.address)
                self.assert_serves(second)

    def test_taken_port_is_reported(self) -> None:
        with serving("echo", LOOPBACK) as server:
            self.assert_refused(address_text(server.address), saying="in use")
            self.assert_serves(server)

    def test_wrong_number_of_arguments_shows_the_usage(self) -> None:
        self.assert_refused(saying="usage")
        self.assert_refused(LOOPBACK, "2", "extra", saying="usage")

    def test_bad_number_of_threads_is_refused_with_the_range(self) -> None:
        for threads in ("", "two", "2x", "-1", "4097", "9" * 30):
            with self.subTest(threads):
                self.assert_refused(LOOPBACK, threads, saying="threads is from 1")

    def test_serves_and_stops_cleanly_on_several_threads(self) -> None:
        for threads in (0, 1, 3):
            with self.subTest(threads), ExitStack() as stack:
                server = stack.enter_context(serving("echo", LOOPBACK, threads))
                for client in [stack.enter_context(connect(server)) for _ in range(30)]:
                    self.assert_echoes(client)
                names = Path(f"/proc/{server.process.pid}/task").glob("*/comm")
                workers = sum(name.read_text().startswith("sley") for name in names)
                self.assertIn(workers, {0: range(1, 4097), 1: [0], 3: [3]}[threads])
                self.assertEqual(server.stop(), (0, ""))

    def test_bad_address_is_refused_with_its_cause(self) -> None:
        causes = {
            "": "empty",
            "127.0.0.1": "no port",
            "127.0.0.1:65536": "65535",
            "::1:0": "brackets",
            "tcp://127.0.0.1:0": "scheme",
        }
        for address, cause in causes.items():
            with self.subTest(address):
                self.assert_refused(address, saying=cause)

    def test_arguments_are_utf8(self) -> None:
        self.assert_refused("naïve文字", saying="naïve文字")


if __name__ == "__main__":
    main()
