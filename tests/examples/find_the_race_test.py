"""The seed search finds the retry bug that ordinary runs miss, and its command replays it."""

import os
import re
import subprocess
import unittest

import support


def simulated(name: str, seed: str, **more: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        support.command(name), capture_output=True, text=True, timeout=support.PATIENCE_S * 3,
        env=os.environ | {"SLEY_BACKEND": "sim", "SLEY_SEED": seed} | more,
    )


class FindTheRaceTest(unittest.TestCase):
    def test_search_finds_the_bug_and_its_command_replays_it(self) -> None:
        found = support.run("find_the_race")
        self.assertEqual(found.returncode, 1)
        self.assertRegex(found.stdout, r"^200 of 200 ordinary runs passed\nwrong: \d squared")
        told = re.match(r"sley: seed \d+ failed: .*; replay it with: (.*)\n", found.stderr)
        assert told, found.stderr
        again = subprocess.run(
            ["sh", "-c", told[1]], capture_output=True, text=True, timeout=support.PATIENCE_S
        )
        self.assertEqual(again.stdout, found.stdout)
        self.assertTrue(again.stderr.startswith(told[0] + "sley: dump of process"), again.stderr)

    def test_every_seed_passes_once_the_bug_is_fixed(self) -> None:
        done = support.run("find_the_race", "--fixed")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        self.assertIn("every seed passed", done.stdout)

    def test_unchanged_program_prints_the_same_times_for_the_same_seed(self) -> None:
        first, again, other = (simulated("aggregator", seed) for seed in ("7", " 7 ", "8"))
        self.assertEqual((first.returncode, first.stderr), (0, ""))
        self.assertIn("(sim)", first.stdout)
        self.assertEqual(again.stdout, first.stdout)
        self.assertNotEqual(other.stdout, first.stdout)

    def test_debugging_does_not_change_a_run(self) -> None:
        watched = simulated("aggregator", "7", SLEY_DEBUG="1")
        self.assertEqual(watched.stdout, simulated("aggregator", "7").stdout)

    def test_bad_seed_is_named_and_the_real_network_is_left_alone(self) -> None:
        done = simulated("aggregator", "seven")
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("SLEY_SEED=seven is no seed", done.stderr)


if __name__ == "__main__":
    support.main()
