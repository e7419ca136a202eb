"""The service example, driven over HTTPS, on PostgreSQL and Redis."""

import http.client
import json
import os
import select
import shutil
import signal
import socket
import ssl
import subprocess
import time
import unittest
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from daemons import Daemon, certificates, conninfo, daemon
from support import PATIENCE_S, STOP_SIGNALS, Server, command, main, run, serving

WAITERS = "select count(*) from pg_stat_activity where wait_event_type = 'Lock'"

# These tests start many programs, and ThreadSanitizer would sleep for a second as each exits.
os.environ["TSAN_OPTIONS"] = os.environ.get("TSAN_OPTIONS", "") + " atexit_sleep_ms=0"


class ServiceTest(unittest.TestCase):
    postgres: Daemon
    redis: Daemon
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        # A statement then ends when its client is killed.
        settings = "client_connection_check_interval = 10"
        cls.postgres = stack.enter_context(daemon("postgres", settings))
        cls.redis = stack.enter_context(daemon("redis"))
        cls.folder = stack.enter_context(certificates())

    def setUp(self) -> None:
        self.sql("drop table if exists notes")
        self.install("good")
        self.context = ssl.create_default_context(cafile=self.folder / "ca.pem")
        self.log = ""
        self.server = self.start()

    def arguments(self, settings: str = "") -> list[object]:
        return ["127.0.0.1:0", f"{conninfo(self.postgres.port)} {settings}",
                f"127.0.0.1:{self.redis.port}", self.folder / "live.pem", self.folder / "live.key"]

    def start(self) -> Server:
        return self.enterContext(serving("service", *self.arguments()))

    def install(self, name: str) -> None:
        for suffix in "pem", "key":
            shutil.copy(self.folder / f"{name}.{suffix}", self.folder / f"live.{suffix}")

    def sql(self, text: str) -> str:
        done = run("postgres", conninfo(self.postgres.port), text)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip()

    def until(self, holds: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not holds():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.005)

    def wait_for_log(self, words: str) -> None:
        errors = self.server.process.stderr
        assert errors
        while words not in self.log:
            self.assertTrue(select.select([errors], [], [], PATIENCE_S)[0], self.log)
            more = os.read(errors.fileno(), 4096)
            self.assertTrue(more, self.log)
            self.log += more.decode()

    def send(self, method: str, path: str, body: bytes | None = None,
             server: Server | None = None) -> http.client.HTTPSConnection:
        connection = http.client.HTTPSConnection(*(server or self.server).address,
                                                 timeout=PATIENCE_S, context=self.context)
        self.addCleanup(connection.close)
        connection.request(method, path, body)
        return connection

    def call(self, method: str, path: str, body: bytes | None = None) -> tuple[int, Any]:
        response = self.send(method, path, body).getresponse()
        self.assertEqual(response.headers["Content-Type"], "application/json")
        return response.status, json.loads(response.read())

    def add(self, text: str) -> Any:
        status, note = self.call("POST", "/notes", json.dumps({"text": text}).encode())
        self.assertEqual((status, note["text"]), (201, text))
        return note

    def subscribe(self, server: Server | None = None) -> http.client.HTTPResponse:
        events = self.send("GET", "/events", server=server).getresponse()
        self.addCleanup(events.close)
        self.assertEqual(events.headers.get_content_type(), "text/event-stream")
        return events

    def next_event(self, events: http.client.HTTPResponse) -> Any:
        return json.loads(next(line for line in events if line.startswith(b"data:"))[5:])

    def start_blocked_post(self) -> tuple[http.client.HTTPSConnection, subprocess.Popen[bytes]]:
        """A request that waits in the database until the returned process is killed."""
        holder = subprocess.Popen(command("postgres", conninfo(self.postgres.port),
                                          "lock notes; select pg_sleep(600)"))
        self.addCleanup(holder.wait)
        self.addCleanup(holder.kill)
        sleepers = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"
        self.until(lambda: self.sql(sleepers) == "1")
        connection = self.send("POST", "/notes", b'{"text": "slow"}')
        self.until(lambda: self.sql(WAITERS) == "1")
        return connection, holder

    def test_notes_are_added_listed_and_deleted(self) -> None:
        self.assertEqual(self.call("GET", "/notes"), (200, []))
        first, second = self.add("'); drop table notes; --"), self.add('"\\\n\x01 é 🧵')
        self.assertEqual(self.call("GET", "/notes"), (200, [second, first]))
        path = f"/notes/{first['id']}"
        self.assertEqual(self.call("GET", path), (200, first))
        self.assertEqual(self.call("DELETE", path), (200, first))
        self.assertEqual(self.call("GET", path)[0], 404)

    def test_curl_gets_http2(self) -> None:
        done = subprocess.run(
            ["curl", "-sS", "--cacert", self.folder / "ca.pem", "-d", '{"text": "hi"}',
             "-w", " %{http_code} %{http_version}",
             f"https://127.0.0.1:{self.server.address[1]}/notes"],
            capture_output=True, text=True, timeout=PATIENCE_S)
        self.assertEqual(done.stdout, '{"id":1,"text":"hi"} 201 2', done.stderr)

    def test_bad_requests_are_refused(self) -> None:
        too_long = json.dumps({"text": "x" * 1001}).encode()
        for body in (b"", b"{", b"[]", b"{}", b'{"text": 1}', b'{"text": ""}', b'{"text": "\xff"}',
                     b'{"text": "a"}\0', b'{"text": "\\u0000"}', too_long):
            self.assertEqual(self.call("POST", "/notes", body)[0], 400, body)
        self.assertEqual(self.call("GET", "/notes/1%20or%20true")[0], 400)
        self.assertEqual(self.send("POST", "/notes", b" " * 20_000).getresponse().status, 413)
        self.assertEqual(self.send("PUT", "/notes").getresponse().status, 405)
        self.assertEqual(self.call("GET", "/notes"), (200, []))

    def test_subscribers_of_every_instance_hear_of_changes_and_of_gaps(self) -> None:
        streams = [self.subscribe(), self.subscribe(self.start())]
        note = self.add("\n\ndata: " + "\x01" * 992)
        self.call("DELETE", f"/notes/{note['id']}")
        for events in streams:
            self.assertEqual(self.next_event(events), {"added": note})
            self.assertEqual(self.next_event(events), {"deleted": note})
        self.redis.kill()
        self.redis.start()
        for events in streams:
            self.assertEqual(self.next_event(events), {"missed": True})

    def test_each_line_of_a_request_has_its_id(self) -> None:
        self.sql("drop table notes")
        response = self.send("GET", "/notes").getresponse()
        self.assertEqual(response.status, 503)
        request = response.headers["X-Request-Id"]
        self.wait_for_log(f"[{request}] GET /notes 503")
        self.assertIn(f'[{request}] the database failed: relation "notes" does not', self.log)
        self.assertNotEqual(self.send("GET", "/").getresponse().headers["X-Request-Id"], request)

    def test_a_client_that_goes_stops_its_statement(self) -> None:
        connection, holder = self.start_blocked_post()
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, b"\1\0\0\0\0\0\0\0")
        connection.close()
        self.wait_for_log("POST /notes 499")
        self.assertEqual(self.sql(WAITERS), "0")
        holder.kill()
        self.assertEqual(self.call("GET", "/notes"), (200, []))

    def test_a_hangup_reloads_the_certificate(self) -> None:
        def shown() -> str:
            return str(self.send("GET", "/notes").sock.getpeercert()["subject"][0][0][1])

        events = self.subscribe()
        (self.folder / "live.key").write_text("broken")
        self.server.process.send_signal(signal.SIGHUP)
        self.wait_for_log("the old certificate stays")
        self.assertEqual(shown(), "good")
        self.install("renewed")
        self.server.process.send_signal(signal.SIGHUP)
        self.wait_for_log("the certificate is reloaded")
        self.assertEqual(shown(), "renewed")
        note = self.add("still there")
        self.assertEqual(self.next_event(events), {"added": note})

    def test_a_stop_ends_subscriptions_and_lets_requests_finish(self) -> None:
        events = self.subscribe()
        connection, holder = self.start_blocked_post()
        self.server.process.send_signal(STOP_SIGNALS[-1])
        self.assertNotIn(b"data:", events.read())  # It raises if the stream is cut short.
        self.assertRaises(ConnectionRefusedError, self.send, "GET", "/notes")
        holder.kill()
        self.assertEqual(connection.getresponse().status, 201)
        connection.close()
        self.assertEqual(self.server.process.wait(PATIENCE_S), 0)
        self.assertEqual(self.sql("select text from notes"), "slow")

    def test_it_says_why_it_cannot_start(self) -> None:
        done = run("service", *self.arguments("dbname=absent"))
        self.assertEqual(done.returncode, 1)
        self.assertIn('database "absent" does not exist', done.stderr)
        self.assertEqual(run("service").returncode, 2)


if __name__ == "__main__":
    main()
