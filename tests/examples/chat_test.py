"""The chat room, as its guests see it."""

import signal
import socket
import unittest

from sockets import LOOPBACK, connect, receive, send_and_end
from support import run, serving


class ChatTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = self.enterContext(serving("chat", LOOPBACK))
        self.guests: list[socket.socket] = []

    def hears(self, guest: socket.socket, text: bytes) -> None:
        self.assertEqual(receive(guest, len(text)), text)

    def join(self) -> socket.socket:
        guest, number = self.enterContext(connect(self.server)), len(self.guests) + 1
        self.hears(guest, b"* you are guest%d\n" % number)
        for other in self.guests:
            self.hears(other, b"* guest%d has joined\n" % number)
        self.guests.append(guest)
        return guest

    def test_whole_lines_reach_everyone_else(self) -> None:
        first, second, third = self.join(), self.join(), self.join()
        first.sendall(b"hel")
        second.sendall(b"100% \xff\0\n")
        self.hears(first, b"guest2: 100% \xff\0\n")
        send_and_end(first, b"lo\nbye")
        last_words = b"guest1: hello\nguest1: bye\n* guest1 has left\n"
        self.hears(second, last_words)
        self.hears(third, b"guest2: 100% \xff\0\n" + last_words)
        self.assertEqual(receive(first), b"")

    def test_guest_who_never_reads_is_dropped_and_stalls_nobody(self) -> None:
        speaker, listener, slow = self.join(), self.join(), self.join()
        with listener.makefile("rb") as heard:
            for number in range(50_000):
                line = b"%d %s\n" % (number, b"x" * 4000)
                speaker.sendall(line)
                if (got := heard.readline()) != b"guest1: " + line:
                    break
            self.assertEqual(got, b"* guest3 has left\n")
            self.assertEqual(heard.readline(), b"guest1: " + line)
        self.assertRaises(ConnectionResetError, receive, slow)

    def test_overlong_line_is_refused_in_words(self) -> None:
        rambler, other = self.join(), self.join()
        rambler.sendall(b"x" * 4095 + b"\n" + b"y" * 4096 + b"\n")
        self.assertEqual(receive(rambler), b"* your line is longer than 4096 bytes\n")
        self.hears(other, b"guest1: " + b"x" * 4095 + b"\n* guest1 has left\n")

    def test_signal_closes_the_room(self) -> None:
        guest = self.join()
        self.server.process.send_signal(signal.SIGINT)
        self.assertEqual(receive(guest), b"")
        self.assertEqual(self.server.wait(), (0, ""))
        self.assertEqual(run("chat").returncode, 2)


if __name__ == "__main__":
    unittest.main()
