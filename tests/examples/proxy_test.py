"""The proxy, as its clients, its target and its operator see it."""

import random
import signal
import socket
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from sockets import LOOPBACK, accept, closed_port, connect, listen, receive, reset, send_and_end
from support import PATIENCE_S, address_text, run, serving


class ProxyTest(unittest.TestCase):
    def start(self, *seconds: float) -> None:
        self.listener = self.enterContext(listen())
        target = address_text(self.listener.getsockname())
        self.proxy = self.enterContext(serving("proxy", LOOPBACK, target, *seconds))

    def pair(self) -> tuple[socket.socket, socket.socket]:
        return self.enterContext(connect(self.proxy)), self.enterContext(accept(self.listener))

    def test_large_transfers_cross_intact(self) -> None:
        self.start()
        ends, data = self.pair(), [random.Random(seed).randbytes(16 << 20) for seed in (1, 2)]
        with ThreadPoolExecutor(4) as pool:
            sent = pool.map(send_and_end, ends, data)
            self.assertTrue(list(pool.map(receive, ends)) == data[::-1])
            list(sent)

    def test_either_side_may_end_first(self) -> None:
        self.start()
        for first, second in self.pair(), self.pair()[::-1]:
            send_and_end(first, b"question")
            self.assertEqual(receive(second), b"question")
            send_and_end(second, b"answer")
            self.assertEqual(receive(first), b"answer")

    def test_reset_is_passed_on(self) -> None:
        self.start()
        for first, second in self.pair(), self.pair()[::-1]:
            reset(first)
            self.assertRaises(ConnectionResetError, receive, second)

    def test_traffic_one_way_holds_off_the_idle_limit(self) -> None:
        self.start(2)
        client, target = self.pair()
        for _ in range(52):  # Longer than the limit and the pause between two of its checks.
            time.sleep(0.05)
            last = time.monotonic()
            target.sendall(b"x")
            self.assertEqual(client.recv(1), b"x")
        self.assertRaises(ConnectionResetError, receive, client)
        self.assertGreaterEqual(time.monotonic() - last, 2)
        self.assertRaises(ConnectionResetError, receive, target)

    def test_stop_frees_the_port_and_lets_connections_finish(self) -> None:
        self.start(0, 600)
        client, target = self.pair()
        self.proxy.process.send_signal(signal.SIGINT)
        deadline = time.monotonic() + PATIENCE_S
        while True:
            try:
                socket.create_server(self.proxy.address).close()
                break
            except OSError:
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.01)
        send_and_end(client, b"late")
        send_and_end(target, receive(target))
        self.assertEqual(receive(client), b"late")
        self.assertEqual(self.proxy.process.wait(PATIENCE_S), 0)

    def test_connections_that_outlast_the_grace_are_reset(self) -> None:
        self.start(0, 0.1)
        client, target = self.pair()
        client.sendall(b"x")
        self.assertEqual(target.recv(1), b"x")
        self.assertEqual(self.proxy.stop(), (0, ""))
        for end in client, target:
            self.assertRaises(ConnectionResetError, receive, end)

    def test_mistakes_are_named(self) -> None:
        self.assertEqual(run("proxy", LOOPBACK, LOOPBACK, "soon").returncode, 2)
        with closed_port() as port:
            with serving("proxy", LOOPBACK, address_text(port.getsockname())) as proxy:
                with self.assertRaises(ConnectionResetError), connect(proxy) as client:
                    receive(client)
                self.assertIn("refused", proxy.stop()[1])


if __name__ == "__main__":
    unittest.main()
