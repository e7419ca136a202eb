"""The postgres example, against PostgreSQL."""

import signal
import socket
import subprocess
import time
import unittest
from contextlib import ExitStack

from daemons import Daemon, conninfo, daemon
from support import PATIENCE_S, command, main, run

SLEEPERS = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'"


class PostgresTest(unittest.TestCase):
    server: Daemon

    @classmethod
    def setUpClass(cls) -> None:
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        cls.server = stack.enter_context(daemon("postgres"))

    def sql(self, text: str, *limit: object) -> subprocess.CompletedProcess[str]:
        return run("postgres", conninfo(self.server.port), text, *limit)

    def rows(self, text: str) -> str:
        done = self.sql(text)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def start_sleeper(self, text: str) -> subprocess.Popen[str]:
        process = subprocess.Popen(command("postgres", conninfo(self.server.port), text),
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.addCleanup(process.kill)
        deadline = time.monotonic() + PATIENCE_S
        while self.rows(SLEEPERS) != "1\n":
            self.assertLess(time.monotonic(), deadline)
        return process

    def test_prints_rows(self) -> None:
        self.assertEqual(self.rows("select n, n * n from generate_series(1, 3) n"),
                         "1\t1\n2\t4\n3\t9\n")

    def test_a_long_query_and_result_arrive_whole(self) -> None:
        self.assertEqual(self.rows(f"select repeat('{'x' * 100_000}', 50)"), "x" * 5_000_000 + "\n")

    def test_an_error_is_the_servers_own(self) -> None:
        done = self.sql("select * from nowhere")
        self.assertEqual(done.returncode, 1)
        self.assertIn('relation "nowhere" does not exist', done.stderr)

    def test_copy_is_refused(self) -> None:
        self.assertIn("COPY", self.sql("copy (select 1) to stdout").stderr)

    def test_a_timeout_stops_the_query_on_the_server(self) -> None:
        done = self.sql("select pg_sleep(600)", 1)
        self.assertEqual((done.returncode, done.stderr), (1, "postgres: Connection timed out\n"))
        self.assertEqual(self.rows(SLEEPERS), "0\n")

    def test_an_interrupt_rolls_the_query_back(self) -> None:
        self.rows("create table notes (n int)")
        process = self.start_sleeper("insert into notes values (1); select pg_sleep(600)")
        process.send_signal(signal.SIGINT)
        self.assertIn("cancel", process.communicate(timeout=PATIENCE_S)[1])
        self.assertEqual(self.rows(SLEEPERS), "0\n")
        self.assertEqual(self.rows("select count(*) from notes"), "0\n")

    def test_a_query_that_survives_the_cancel_is_a_success(self) -> None:
        process = self.start_sleeper("do $$ begin perform pg_sleep(600); exception "
                                     "when query_canceled then null; end $$; select 'done'")
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.communicate(timeout=PATIENCE_S), ("done\n", ""))
        self.assertEqual(process.returncode, 0)

    def test_a_server_that_dies_is_reported(self) -> None:
        process = self.start_sleeper("select pg_sleep(600)")
        self.server.kill()
        try:
            self.assertIn("closed the connection", process.communicate(timeout=PATIENCE_S)[1])
            self.assertIn("refused", self.sql("select 1").stderr)
        finally:
            self.server.start()

    def test_a_silent_server_times_out(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as silent:
            done = run("postgres", conninfo(silent.getsockname()[1]), "select 1", 0.1)
        self.assertEqual((done.returncode, done.stderr), (1, "postgres: Connection timed out\n"))

    def test_bad_arguments_get_the_usage(self) -> None:
        for done in run("postgres"), self.sql("select 1", "soon"), self.sql("select 1", 0):
            self.assertEqual(done.returncode, 2)
            self.assertIn("usage", done.stderr)


if __name__ == "__main__":
    main()
