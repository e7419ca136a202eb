"""The examples of the concurrency patterns: each passes its own check and prints what it should."""

import math
import re
import signal
import subprocess
import unittest

from support import PATIENCE_S, command, main, run

SMALL_PRIMES = [n for n in range(2, 31_624) if all(n % d for d in range(2, math.isqrt(n) + 1))]


def is_prime(number: int) -> bool:
    """For numbers from a million to a billion."""
    return all(number % prime for prime in SMALL_PRIMES)


class PatternsTest(unittest.TestCase):
    def lines_of(self, name: str, *arguments: object) -> list[str]:
        result = run(name, *arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""), result.stdout[:2000])
        return result.stdout.splitlines()

    def verdicts(self, *arguments: object) -> tuple[list[int], list[int]]:
        lines = self.lines_of("active_object", *arguments)
        primes, others = ([int(word) for word in line.split()] for line in lines[1::2])
        self.assertEqual(lines[::2], [f"primes: {len(primes)}", f"others: {len(others)}"])
        numbers = sorted(primes + others)
        self.assertEqual(len(numbers), 10_043)
        self.assertTrue(10**6 <= numbers[0] and numbers[-1] <= 10**9)
        self.assertEqual(primes, [n for n in numbers if is_prime(n)])
        self.assertEqual(others, sorted(others))
        return primes, others

    def test_active_object_sorts_out_the_fixed_numbers(self) -> None:
        primes, others = self.verdicts()
        self.assertEqual(len(primes), 569)
        self.assertEqual(sorted(primes + others), [10**6 + 99_473 * k for k in range(10_043)])

    def test_active_object_sorts_out_random_numbers(self) -> None:
        self.assertNotEqual(self.verdicts(1), self.verdicts(2))

    def test_monitor_hands_over_every_roll(self) -> None:
        *faces, left = self.lines_of("monitor")
        counts = [tuple(map(int, re.findall(r"\d+", line))) for line in faces]
        self.assertEqual([face for face, added, taken in counts if added == taken], [*range(1, 7)])
        self.assertEqual(sum(taken for _, _, taken in counts), 100)
        self.assertEqual(left, "left in the queue: 0")

    def test_half_sync_half_async_returns_each_result_once(self) -> None:
        *jobs, done = (line.split("ms  ")[1] for line in self.lines_of("half_sync_half_async"))
        self.assertEqual(sorted(jobs), [f"job {n} gives {n * n}" for n in range(8)])
        self.assertRegex(done, r"done, after [1-9]\d* ticks")

    def test_reactor_plays_its_own_user(self) -> None:
        lines = self.lines_of("reactor")
        self.assertIn("read 6 bytes", lines)
        self.assertEqual(lines[lines.index("paused, every 50 ms") + 1], "running, every 50 ms")

    def test_reactor_obeys_signals_from_outside_and_ends_with_its_input(self) -> None:
        with subprocess.Popen(
            command("reactor", "-"), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdout
            try:
                self.assertEqual(process.stdout.readline(), "tick 1\n")
                news = (line for line in process.stdout if not line.startswith("tick"))
                process.send_signal(signal.SIGINT)
                self.assertEqual(next(news), "running, every 50 ms\n")
                process.send_signal(signal.SIGTSTP)
                self.assertEqual(next(news), "paused, every 50 ms\n")
                self.assertEqual(process.communicate("abc", PATIENCE_S)[0], "read 3 bytes\n")
                self.assertEqual(process.returncode, 0)
            finally:
                process.kill()

    def test_proactor_completes_each_step_after_starting_it(self) -> None:
        steps = [f"{step}: {word}" for word in ("one", "two", "three")
                 for step in ("started", "completed")]
        self.assertEqual(self.lines_of("proactor"), steps)

    def test_leader_followers_serves_every_client_on_several_threads(self) -> None:
        answers = [tuple(map(int, re.findall(r"\d+", line)))
                   for line in self.lines_of("leader_followers")]
        self.assertEqual(sorted(answer[:2] for answer in answers), [(n, 2 * n) for n in range(12)])
        self.assertEqual(len({thread for _, _, thread in answers}), 4)

    def test_dispatch_post_and_defer_give_three_orders(self) -> None:
        lines = self.lines_of("dispatch_post_defer")
        self.assertEqual([line.split()[:2] for line in lines],
                         [["dispatch", "inside"], ["post", "beside"], ["defer", "after"]])
        for line in lines:
            self.assertRegex(line, r"\d ns a link$")

    def test_bad_arguments_show_the_usage(self) -> None:
        for words in (["active_object", "x"], ["active_object", ""], ["reactor", "x"]):
            with self.subTest(words):
                result = run(*words)
                self.assertEqual(result.returncode, 2)
                self.assertIn("usage", result.stderr)


if __name__ == "__main__":
    main()
