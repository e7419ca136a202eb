"""netcat, with pipes, files and terminals for its standard streams."""

import os
import pty
import random
import socket
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from subprocess import DEVNULL, PIPE
from typing import IO

from sockets import LOOPBACK, accept, closed_port, listen, receive, reset, send_and_end
from support import PATIENCE_S, STOP_SIGNALS, address_text, command, main, run, serving

DATA = random.Random(1).randbytes(3 << 20)
Redirection = int | IO[bytes]


class NetcatTest(unittest.TestCase):
    def start(
        self, stdin: Redirection, stdout: Redirection, *words: str
    ) -> subprocess.Popen[bytes]:
        process = subprocess.Popen(
            command("netcat", *words), stdin=stdin, stdout=stdout, stderr=PIPE
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def connected(
        self, stdin: Redirection, stdout: Redirection
    ) -> tuple[subprocess.Popen[bytes], socket.socket]:
        with listen() as listener:
            process = self.start(stdin, stdout, address_text(listener.getsockname()))
            return process, self.enterContext(accept(listener))

    def test_pipes_carry_both_ways_at_once(self) -> None:
        with serving("echo", LOOPBACK) as server:
            process = self.start(PIPE, PIPE, f"localhost:{server.address[1]}")
            self.assertTrue(process.communicate(DATA, PATIENCE_S) == (DATA, b""))
        self.assertEqual(process.returncode, 0)

    def test_file_is_sent_and_the_answer_to_its_end_is_saved(self) -> None:
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as saved:
            source.write(DATA)
            source.seek(0)
            process, peer = self.connected(source, saved)
            send_and_end(peer, receive(peer)[::-1])
            self.assertEqual(process.wait(PATIENCE_S), 0)
            saved.seek(0)
            self.assertTrue(saved.read() == DATA[::-1])

    def test_input_goes_on_after_the_peer_has_ended(self) -> None:
        process, peer = self.connected(PIPE, PIPE)
        assert process.stdin and process.stdout
        send_and_end(peer, b"first")
        with ThreadPoolExecutor() as pool:
            try:
                self.assertEqual(pool.submit(process.stdout.read).result(PATIENCE_S), b"first")
            finally:
                process.stdin.write(b"second")
                process.stdin.close()
        self.assertEqual(receive(peer), b"second")
        self.assertEqual(process.wait(PATIENCE_S), 0)

    def test_terminal_gets_its_prompt_back_when_the_peer_ends(self) -> None:
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        process, peer = self.connected(terminal, terminal)
        os.write(keyboard, b"typed\n")
        self.assertEqual(receive(peer, 6), b"typed\n")
        send_and_end(peer, b"shown\n")
        self.assertEqual(process.wait(PATIENCE_S), 0)
        screen = b""
        while len(screen) < 14:
            screen += os.read(keyboard, 100)
        self.assertEqual(screen, b"typed\r\nshown\r\n")
        self.assertTrue(os.get_blocking(terminal))

    def test_listener_takes_one_connection_or_a_signal(self) -> None:
        for signo in None, *STOP_SIGNALS:
            process = self.start(DEVNULL, PIPE, "-l", LOOPBACK)
            assert process.stderr
            said, _, port = process.stderr.readline().rpartition(b":")
            self.assertEqual(said, b"listening on 127.0.0.1")
            if signo:
                process.send_signal(signo)
            else:
                with socket.create_connection(("127.0.0.1", int(port)), PATIENCE_S) as client:
                    send_and_end(client, b"hello")
                    self.assertEqual(receive(client), b"")
            output = process.communicate(timeout=PATIENCE_S)[0]
            self.assertEqual((process.returncode, output), (0, b"" if signo else b"hello"))

    def assert_fails(self, process: subprocess.Popen[bytes], cause: bytes) -> None:
        assert process.stderr
        self.assertEqual(process.wait(PATIENCE_S), 1)
        self.assertIn(cause, process.stderr.read())

    def test_failures_are_named(self) -> None:
        process, peer = self.connected(PIPE, DEVNULL)
        reset(peer)
        self.assert_fails(process, b"reset")
        with open("/dev/full", "wb") as full:
            process, peer = self.connected(DEVNULL, full)
            send_and_end(peer, b"lost")
            self.assert_fails(process, b"No space")
        with closed_port() as port:
            process = self.start(DEVNULL, DEVNULL, address_text(port.getsockname()))
            self.assert_fails(process, b"refused")
        self.assertEqual(run("netcat", "-l").returncode, 2)


if __name__ == "__main__":
    main()
