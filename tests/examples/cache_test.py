"""The cache, driven by libmemcached's clients, and by hand where they cannot go."""

import random
import socket
import subprocess
import tempfile
import unittest
from pathlib import Path

from support import PATIENCE_S, STOP_SIGNALS, Server, address_text, main, run, serving

LOOPBACK = "127.0.0.1:0"


def client(*words: object) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(list(map(str, words)), capture_output=True, timeout=PATIENCE_S)


def exchange(server: Server, request: bytes) -> bytes:
    """Send all of a request, and return all that comes back before the end or a reset."""
    reply = b""
    with socket.create_connection(server.address, timeout=PATIENCE_S) as connection:
        try:
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
        except OSError:
            pass  # A refusal can come first, and is still there to be read.
        try:
            while piece := connection.recv(1 << 16):
                reply += piece
        except ConnectionResetError:
            pass
    return reply


class CacheTest(unittest.TestCase):
    def test_passes_the_protocol_checks_of_libmemcached(self) -> None:
        changes = "flush set add replace cas delete incr decr append prepend".split()
        checks = ["quit", "version", "get", "gets", "mget", "stat", *changes]
        with serving("cache", LOOPBACK) as server:
            host, port = server.address
            for check in checks + [f"{change} noreply" for change in changes]:
                with self.subTest(check):
                    result = client("memccapable", "-h", host, "-p", port, "-t", int(PATIENCE_S),
                                    "-a", "-T", f"ascii {check}")
                    self.assertIn(b"[pass]", result.stdout, result.stderr)

    def test_files_come_back_whole_and_the_least_recently_used_makes_room(self) -> None:
        with serving("cache", LOOPBACK, 2) as server, tempfile.TemporaryDirectory() as folder:
            servers = f"--servers={address_text(server.address)}"
            data = {name: random.Random(name).randbytes(900_000) for name in "abc"}
            for name in data:
                Path(folder, name).write_bytes(data[name])
                self.assertEqual(client("memccp", servers, Path(folder, name)).returncode, 0)
                self.assertTrue(client("memccat", servers, "a").stdout == data["a"] + b"\n")
            self.assertEqual(client("memccat", servers, "b").returncode, 1)
            self.assertTrue(client("memccat", servers, "c").stdout == data["c"] + b"\n")

    def test_a_shutdown_lets_idle_clients_go_and_finishes_a_begun_command(self) -> None:
        with serving("cache", LOOPBACK) as server:
            with socket.create_connection(server.address, timeout=PATIENCE_S) as idle, \
                    socket.create_connection(server.address, timeout=PATIENCE_S) as busy:
                busy.sendall(b"get a\r\nset a 0 0 2\r\nx")
                self.assertEqual(busy.recv(99), b"END\r\n")
                server.process.send_signal(STOP_SIGNALS[-1])
                self.assertEqual(idle.recv(99), b"")
                busy.sendall(b"y\r\n")
                self.assertEqual(busy.recv(99), b"STORED\r\n")
            self.assertEqual(server.process.wait(PATIENCE_S), 0)

    def test_slow_reader_gets_the_value_that_it_asked_for(self) -> None:
        value = b"x" * 1_000_000
        entry = b"VALUE k 0 1000000\r\n" + value + b"\r\n"
        with serving("cache", LOOPBACK) as server:
            exchange(server, b"set k 0 0 1000000\r\n" + value + b"\r\n")
            with socket.create_connection(server.address, timeout=PATIENCE_S) as slow:
                slow.sendall(b"get" + b" k" * 100 + b"\r\nquit\r\n")
                slow.recv(1, socket.MSG_PEEK)
                self.assertEqual(exchange(server, b"delete k\r\n"), b"DELETED\r\n")
                with slow.makefile("rb") as replies:
                    self.assertEqual(replies.read().replace(entry, b"")[:40], b"END\r\n")

    def test_items_expire(self) -> None:
        with serving("cache", LOOPBACK) as server:
            for expiry, stays in {0: True, 600: True, -1: False, 10**9: False}.items():
                reply = exchange(server, b"set k 0 %d 1\r\nx\r\nget k\r\n" % expiry)
                self.assertEqual(b"VALUE" in reply, stays, expiry)

    def test_bad_requests_are_refused_and_change_nothing(self) -> None:
        replies = {
            b"delete k": b"",
            b"set k 0 0 5\r\nab": b"",
            b"\r\n": b"ERROR",
            b"delete k\0x\r\n": b"CLIENT_ERROR",
            b"x" * 20_000: b"CLIENT_ERROR",
            b"incr k 1\r\n": b"CLIENT_ERROR",
            b"set k 0 0 1\r\nabc\r\n": b"CLIENT_ERROR",
            b"set k 0 0 -1\r\ndelete k\r\n": b"CLIENT_ERROR",
            b"set k 0 0 2000000\r\ndelete k\r\n": b"SERVER_ERROR",
        }
        with serving("cache", LOOPBACK) as server:
            exchange(server, b"set k 7 0 2\r\nhi\r\n")
            for request, reply in replies.items():
                with self.subTest(request[:30]):
                    self.assertEqual(exchange(server, request).split(b" ")[0].strip(), reply)
                    kept = exchange(server, b"get k\r\n")
                    self.assertEqual(kept, b"VALUE k 7 2\r\nhi\r\nEND\r\n")

    def test_bad_arguments_show_the_usage(self) -> None:
        for arguments in ((), (LOOPBACK, "1"), (LOOPBACK, "64M")):
            result = run("cache", *arguments)
            self.assertEqual((result.returncode, result.stderr[:6]), (2, "usage:"))


if __name__ == "__main__":
    main()
