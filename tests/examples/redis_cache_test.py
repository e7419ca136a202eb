"""The redis_cache example, against a real server."""

import os
import unittest
from unittest import mock

from daemons import daemon
from support import main, run


class RedisCacheTest(unittest.TestCase):
    def answers(self, port: int, *numbers: int) -> tuple[list[str], str]:
        done = run("redis_cache", f"127.0.0.1:{port}", *numbers)
        self.assertEqual(done.returncode, 0, done.stderr)
        return sorted(done.stdout.splitlines()), done.stderr

    def test_a_second_run_finds_the_answers_in_the_cache(self) -> None:
        with daemon("redis", "requirepass secret") as server:
            with mock.patch.dict(os.environ, REDIS_PASSWORD="secret"):
                first = self.answers(server.port, 100, 0)
                second = self.answers(server.port, 100, 1000)
        self.assertEqual(
            first, (["0 primes up to 0 (counted)", "25 primes up to 100 (counted)"], "")
        )
        self.assertEqual(
            second, (["168 primes up to 1000 (counted)", "25 primes up to 100 (cached)"], "")
        )

    def test_it_says_why_the_cache_is_of_no_use_and_answers_anyway(self) -> None:
        with daemon("redis", "requirepass secret") as server:
            with mock.patch.dict(os.environ, REDIS_PASSWORD="wrong"):
                refused = self.answers(server.port, 10)
            server.kill()
            dead = self.answers(server.port, 10)
        for (lines, errors), cause in (refused, "WRONGPASS"), (dead, "Connection refused"):
            self.assertEqual(lines, ["4 primes up to 10 (counted)"])
            self.assertIn(cause, errors)

    def test_bad_arguments_get_the_usage(self) -> None:
        for numbers in [], ["ten"], ["-1"], ["100000001"]:
            done = run("redis_cache", "127.0.0.1:0", *numbers)
            self.assertEqual(done.returncode, 2)
            self.assertIn("usage:", done.stderr)


if __name__ == "__main__":
    main()
