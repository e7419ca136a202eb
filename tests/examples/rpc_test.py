"""The rpc example: its two halves together, and each against plain sockets."""

import signal
import socket
import struct
import unittest
from concurrent.futures import ThreadPoolExecutor

from sockets import LOOPBACK, accept, closed_port, connect, listen, receive, send_and_end
from support import address_text, main, run, serving


def frame(seq: int, text: bytes) -> bytes:
    return struct.pack(">II", len(text), seq) + text


def read_frame(peer: socket.socket) -> tuple[int, bytes]:
    length, seq = struct.unpack(">II", receive(peer, 8))
    return seq, receive(peer, length)


class RpcTest(unittest.TestCase):
    def test_quick_call_overtakes_a_slow_one(self) -> None:
        with serving("rpc", "serve", LOOPBACK) as server:
            done = run("rpc", "call", address_text(server.address), "2000 slow", "quick", "")
        self.assertEqual((done.returncode, done.stdout), (0, "2: QUICK\n3: \n1: 2000 SLOW\n"))

    def test_more_calls_than_the_server_takes_at_once(self) -> None:
        texts = [f"{i % 20} call {i}" for i in range(1, 1501)]
        with serving("rpc", "serve", LOOPBACK) as server:
            done = run("rpc", "call", address_text(server.address), *texts)
        self.assertEqual(done.stderr, "")
        expected = {f"{i}: {text.upper()}" for i, text in enumerate(texts, 1)}
        self.assertEqual(sorted(done.stdout.splitlines()), sorted(expected))

    def test_calls_are_answered_after_the_client_has_ended_its_side(self) -> None:
        with serving("rpc", "serve", LOOPBACK) as server, connect(server) as client:
            send_and_end(client, frame(7, b"50 a") + frame(8, b"x" * 1000))
            answers = dict(read_frame(client) for _ in range(2))
            self.assertEqual((answers, receive(client)), ({7: b"50 A", 8: b"X" * 1000}, b""))

    def test_oversized_frame_costs_only_its_connection(self) -> None:
        with serving("rpc", "serve", LOOPBACK) as server, connect(server) as good:
            with connect(server) as bad, self.assertRaises(ConnectionResetError):
                bad.sendall(struct.pack(">II", 1001, 1))
                bad.recv(1)
            good.sendall(frame(1, b"9000 never") + frame(2, b"ok"))
            self.assertEqual(read_frame(good), (2, b"OK"))
            self.assertEqual(server.stop(signal.SIGINT), (0, ""))

    def test_client_reports_the_calls_that_the_server_dropped(self) -> None:
        with listen() as listener, ThreadPoolExecutor() as pool:
            address = address_text(listener.getsockname())
            running = pool.submit(run, "rpc", "call", address, "a", "b")
            with accept(listener) as peer:
                self.assertEqual([read_frame(peer), read_frame(peer)], [(1, b"a"), (2, b"b")])
                peer.sendall(frame(9, b"stray") + frame(2, b"bee") + frame(1, b"cut")[:-1])
            done = running.result()
        self.assertEqual((done.returncode, done.stdout), (1, "2: bee\n"))
        self.assertEqual(done.stderr, "rpc: call 1: the server closed the connection\n")

    def test_mistakes_are_named(self) -> None:
        self.assertEqual(run("rpc", "call").returncode, 2)
        with closed_port() as port:
            done = run("rpc", "call", address_text(port.getsockname()), "a")
        self.assertEqual(done.returncode, 1)
        self.assertIn("refused", done.stderr)


if __name__ == "__main__":
    main()
