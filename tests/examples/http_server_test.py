"""The HTTP server, as curl and raw sockets see it."""

import os
import random
import select
import shutil
import signal
import socket
import ssl
import subprocess
import time
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from daemons import certificates
from support import PATIENCE_S, STOP_SIGNALS, Server, address_text, main, run, serving

LOOPBACK = "127.0.0.1:0"
HELLO = b"Hello, World!"
LARGE = random.Random(1).randbytes(3_000_001)
MOST_HEAD_BYTES = 16 * 1024


@dataclass
class Response:
    status: int
    headers: dict[str, str]
    body: bytes


def request(target: str = "/", fields: str = "", method: str = "GET") -> bytes:
    return f"{method} {target} HTTP/1.1\r\nHost: here\r\n{fields}\r\n".encode()


class Client:
    def __init__(self, server: Server) -> None:
        self.socket = socket.create_connection(server.address, timeout=PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.input.close()
        self.socket.close()

    def response(self, with_body: bool = True) -> Response:
        version, status, _ = self.input.readline().split(b" ", 2)
        assert version == b"HTTP/1.1", version
        lines = iter(lambda: self.input.readline().decode().strip(), "")
        headers = dict(line.split(": ", 1) for line in lines)
        size = int(headers["Content-Length"]) if with_body else 0
        return Response(int(status), headers, self.input.read(size))

    def ask(self, data: bytes) -> Response:
        self.socket.sendall(data)
        return self.response()

    def ended(self) -> bool:
        return self.input.read(1) == b""


def curl(*arguments: object) -> subprocess.CompletedProcess[bytes]:
    words = ["curl", "-q", "-sS", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, timeout=PATIENCE_S)


@contextmanager
def site() -> Iterator[Path]:
    """A folder to serve, with a secret beside it and links that lead there."""
    with TemporaryDirectory(prefix="sley-") as name:
        top = Path(name)
        folder = top / "public"
        (folder / "sub").mkdir(parents=True)
        for path in top / "secret", folder / ".hidden":
            path.write_text("secret")
        (folder / "sub/index.html").write_text("<p>index")
        (folder / "naïve 100%.txt").write_text("odd name")
        (folder / "empty").touch()
        (folder / "large").write_bytes(LARGE)
        (folder / "link").symlink_to("../secret")
        (folder / "absolute").symlink_to(top / "secret")
        (folder / "sub/up").symlink_to(top)
        os.mkfifo(folder / "fifo")
        yield folder


class ProtocolTest(unittest.TestCase):
    def test_curl_is_greeted_twice_on_one_connection(self) -> None:
        with serving("http_server", LOOPBACK) as server:
            url = f"http://{address_text(server.address)}/"
            for version in "--http1.1", "--http2":
                done = curl(version, "-w", " %{http_code} %{num_connects}\n", url, url + "?a=b")
                self.assertEqual(done.stdout, HELLO + b" 200 1\n" + HELLO + b" 200 0\n")

    def test_pipelined_requests_are_answered_in_order_however_they_are_cut(self) -> None:
        kinds = [(request(), 200), (request("/none"), 404), (request(method="DELETE"), 405),
                 (request("http://here"), 200), (request(fields="Content-Length: 0\r\n"), 200)]
        draw = random.Random(2)
        with serving("http_server", LOOPBACK) as server, Client(server) as client:
            for count, most in (5, 1), (50, 30), (500, 100_000):
                chosen = draw.choices(kinds, k=count)
                data = b"".join(text for text, _ in chosen)
                while data:
                    size = draw.randint(1, most)
                    client.socket.sendall(data[:size])
                    data = data[size:]
                    time.sleep(0.0005)  # So that the pieces mostly arrive apart.
                self.assertEqual([client.response().status for _ in chosen], [s for _, s in chosen])

    def test_head_has_the_headers_and_no_body(self) -> None:
        with site() as folder, serving("http_server", "-d", folder, LOOPBACK) as server:
            with Client(server) as client:
                for target, size in ("/", len(HELLO)), ("/large", len(LARGE)):
                    client.socket.sendall(request(target, method="HEAD"))
                    headers = client.response(with_body=False).headers
                    self.assertEqual(headers["Content-Length"], str(size))
                    self.assertRegex(headers["Date"], r"^\w{3}, \d\d \w{3} \d{4} [\d:]{8} GMT$")
                self.assertEqual(client.ask(request()).body, HELLO)

    def test_the_client_chooses_whether_the_connection_stays(self) -> None:
        with serving("http_server", LOOPBACK) as server:
            for last in request(fields="Connection: close\r\n"), b"GET / HTTP/1.0\r\n\r\n":
                with Client(server) as client:
                    kept = client.ask(b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n")
                    self.assertEqual(kept.headers["Connection"], "keep-alive")
                    self.assertEqual(client.ask(last + request()).headers["Connection"], "close")
                    self.assertTrue(client.ended())

    def test_a_bad_request_is_the_last(self) -> None:
        cases = [
            (b"\x16\x03\x01 not HTTP", 400),
            (b"GET / HTTP/1.1\r\n\r\n", 400),
            (request(fields="host: twice\r\n"), 400),
            (request(fields="Content-Length: -1\r\n"), 400),
            (request(fields="Content-Length: 1\r\nTransfer-Encoding: chunked\r\n"), 400),
            (request(fields="\rX") + request(), 400),
            (request(fields="Empty:\rXContent-Length: 0\r\n"), 400),
            (request(fields="Content-Length : 0\r\n"), 400),
            (b"GET / HTTP/1.1\r\n Content-Length: 9\r\nHost: a\r\n\r\n", 400),
            (b"GET / HTTP/2.0\r\n\r\n", 505),
            (request("/echo", "Content-Length: 1048577\r\n", "POST"), 413),
            (request("/echo", "Transfer-Encoding: chunked\r\n", "POST"), 400),
            (request("/", "Content-Length: 999999999\r\nExpect: 100-continue\r\n", "POST"), 405),
        ]
        with serving("http_server", LOOPBACK) as server:
            for data, status in cases:
                with self.subTest(data), Client(server) as client:
                    self.assertEqual(client.ask(data + request()).status, status)
                    self.assertTrue(client.ended())

    def test_echo_returns_the_body_however_it_is_framed(self) -> None:
        body = LARGE[:1 << 20]
        with TemporaryDirectory(prefix="sley-") as name, serving("http_server", LOOPBACK) as server:
            Path(name, "body").write_bytes(body)
            for field in "X: y", "Transfer-Encoding: chunked", "Expect: 100-continue":
                done = curl("-H", field, "--data-binary", f"@{name}/body",
                            f"http://{address_text(server.address)}/echo")
                self.assertEqual((done.stderr, done.stdout), (b"", body))

    def test_events_go_on_until_a_shutdown_ends_them_cleanly(self) -> None:
        with serving("http_server", LOOPBACK) as server, Client(server) as client:
            client.socket.sendall(request("/events"))
            self.assertIn(b"data: 1\n", iter(client.input.readline, b""))
            server.process.send_signal(STOP_SIGNALS[-1])
            self.assertTrue(client.input.read().endswith(b"\r\n0\r\n\r\n"))
            client.input.close()
            client.socket.close()
            self.assertEqual(server.wait(), (0, ""))

    def test_a_websocket_echoes(self) -> None:
        fields = ("Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                  "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n")
        with serving("http_server", LOOPBACK) as server, Client(server) as client:
            client.socket.sendall(request("/ws", fields) + b"\x81\x82\0\0\0\0hi")
            self.assertEqual(client.response(with_body=False).status, 101)
            self.assertEqual(client.input.read(4), b"\x81\x02hi")

    def test_a_head_may_reach_the_limit_and_not_pass_it(self) -> None:
        room = MOST_HEAD_BYTES - len(request(fields="X: \r\n"))
        with serving("http_server", LOOPBACK) as server, Client(server) as client:
            self.assertEqual(client.ask(request(fields=f"X: {'x' * room}\r\n")).status, 200)
            self.assertEqual(client.ask(request(fields=f"X: {'x' * room}x\r\n")).status, 431)
            self.assertTrue(client.ended())

    def test_idle_and_dawdling_clients_are_dropped(self) -> None:
        with serving("http_server", "-i", 1, LOOPBACK) as server:
            start = time.monotonic()
            with Client(server) as idle:
                self.assertTrue(idle.ended())
                self.assertGreaterEqual(time.monotonic() - start, 1)
            with Client(server) as slow:
                slow.socket.sendall(b"GET /")
                while not select.select([slow.socket], [], [], 0.05)[0]:
                    self.assertLess(time.monotonic() - start, PATIENCE_S)
                    slow.socket.sendall(b"x")
                self.assertEqual(slow.response().status, 408)

    def test_a_shutdown_lets_idle_clients_go_and_finishes_a_begun_request(self) -> None:
        with serving("http_server", LOOPBACK) as server, Client(server) as idle:
            with Client(server) as busy:
                idle.socket.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\n")
                busy.socket.sendall(b"GET / HTTP/1.1\r\nHost: a\r\n\r\nGET / HT")
                self.assertEqual((idle.response().status, busy.response().status), (200, 200))
                server.process.send_signal(STOP_SIGNALS[-1])
                self.assertTrue(idle.ended())
                busy.socket.sendall(b"TP/1.1\r\nHost: a\r\n\r\n")
                self.assertEqual(busy.response().status, 200)
                self.assertTrue(busy.ended())
            self.assertEqual(server.process.wait(PATIENCE_S), 0)

    def test_a_client_that_never_reads_is_dropped(self) -> None:
        with site() as folder, serving("http_server", "-i", 1, "-d", folder, LOOPBACK) as server:
            with Client(server) as client:
                client.socket.sendall(request("/large") * 50)
                hang_up = select.poll()
                hang_up.register(client.socket, select.POLLHUP)
                self.assertTrue(hang_up.poll(PATIENCE_S * 1000))

    def test_threads_share_the_clients(self) -> None:
        def visit(server: Server) -> set[bytes]:
            with Client(server) as client:
                return {client.ask(request()).body for _ in range(50)}

        with serving("http_server", LOOPBACK, 3) as server, ThreadPoolExecutor(8) as clients:
            self.assertEqual(list(clients.map(visit, [server] * 16)), [{HELLO}] * 16)

    def test_bad_arguments_name_their_cause(self) -> None:
        for arguments, status, words in [
            ([], 2, "usage"), ([LOOPBACK, "1.5"], 2, "usage"), (["-i", "0", LOOPBACK], 2, "usage"),
            (["-d", "/no/folder", LOOPBACK], 1, "/no/folder"),
            (["-c", "/no/file", LOOPBACK], 1, "/no/file"),
            (["-k", "key", LOOPBACK], 1, "certificate"),
        ]:
            done = run("http_server", *arguments)
            self.assertEqual(done.returncode, status, done.stderr)
            self.assertIn(words, done.stderr)


class FileTest(unittest.TestCase):
    def test_files_arrive_whole_and_leave_no_descriptor(self) -> None:
        expected = {"/large": LARGE, "/empty": b"", "/sub/": b"<p>index", "/": HELLO,
                    "/na%C3%AFve%20100%25.txt?x": b"odd name"}
        with site() as folder, serving("http_server", "-d", folder, LOOPBACK) as server:
            with Client(server) as client:
                client.socket.sendall(b"".join(map(request, expected)))
                for body in expected.values():
                    self.assertEqual(client.response().body, body)
                self.assertIn("text/html", client.ask(request("/sub/")).headers["Content-Type"])
                descriptors = f"/proc/{server.process.pid}/fd"
                before = len(os.listdir(descriptors))
                for target in ["/sub/", "/sub/none", "/sub", "/fifo"] * 30:
                    client.ask(request(target))
                self.assertLess(len(os.listdir(descriptors)), before + 10)

    def test_no_path_leaves_the_folder(self) -> None:
        with site() as folder, serving("http_server", "-d", folder, LOOPBACK) as server:
            refused = {
                404: ["/%252e%252e/secret", "/..%5csecret",
                      f"/{folder.parent}/secret", f"/%2f{folder.parent}/secret", "/.hidden",
                      "/fifo", "/large/x", "/" + "x" * 300, "/sub" * 300],
                400: ["/../secret", "/sub/../../secret", "/%2e%2e/secret", "/%2E.%2Fsecret",
                      "/large%00.txt", "/%", "/%2", "/%zz", "*"],
                414: ["/sub" * 5000],
            }
            for status, targets in refused.items():
                for target in targets:
                    with self.subTest(target), Client(server) as client:
                        self.assertEqual(client.ask(request(target)).status, status)

    def test_no_symbolic_link_is_followed(self) -> None:
        with site() as folder, serving("http_server", "-d", folder, LOOPBACK) as server:
            for target in "/link", "/absolute", "/sub/up/secret":
                with self.subTest(target), Client(server) as client:
                    self.assertEqual(client.ask(request(target)).status, 404)

    def test_a_file_that_shrinks_does_not_look_whole(self) -> None:
        with site() as folder, serving("http_server", "-d", folder, LOOPBACK) as server:
            os.truncate(folder / "large", 1 << 30)
            with Client(server) as client, self.assertRaises(ConnectionError):
                client.socket.sendall(request("/large"))
                client.response(with_body=False)
                os.truncate(folder / "large", 0)
                while client.input.read(1 << 20):
                    pass


class TlsTest(unittest.TestCase):
    def test_curl_fetches_over_each_version_and_refuses_an_unknown_issuer(self) -> None:
        with site() as folder, certificates() as made, serving(
            "http_server", "-d", folder, "-c", made / "good.pem", "-k", made / "good.key",
            LOOPBACK, 2
        ) as server:
            url = f"https://{address_text(server.address)}/"
            self.assertEqual(curl(url).returncode, 60)
            self.assertNotEqual(curl(url.replace("https", "http")).returncode, 0)
            for version in "1.2", "1.3":
                done = curl("--cacert", made / "ca.pem", f"--tlsv{version}", "--tls-max", version,
                            url, url + "large")
                self.assertEqual((done.stderr, done.stdout), (b"", HELLO + LARGE))

    def test_a_hang_up_signal_replaces_the_certificate_unless_the_new_one_is_bad(self) -> None:
        with certificates() as made, serving(
            "http_server", "-c", made / "good.pem", "-k", made / "good.key", LOOPBACK, 2
        ) as server:
            def reload(suffix: str) -> str:
                shutil.copy(made / f"renewed.{suffix}", made / f"good.{suffix}")
                server.process.send_signal(signal.SIGHUP)
                assert server.process.stdout
                return str(server.process.stdout.readline())

            old, new = ((made / name).read_text() for name in ("good.pem", "renewed.pem"))
            self.assertRegex(reload("pem"), "kept the old certificate.*does not match")
            self.assertEqual(ssl.get_server_certificate(server.address), old)
            self.assertEqual(reload("key"), "reloaded the certificate\n")
            self.assertEqual(ssl.get_server_certificate(server.address), new)


if __name__ == "__main__":
    main()
