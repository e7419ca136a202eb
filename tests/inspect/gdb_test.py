"""The gdb script, in the real gdb. The first argument is the subject program."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SUBJECT = sys.argv.pop(1)
SCRIPT = Path(__file__).parents[2] / "scripts" / "sley-gdb.py"
QUESTIONS = ["sley tasks", "sley bt all full", "echo ==\\n", "sley bt 99", "backtrace"]


def gdb(commands: list[str], *files: str) -> str:
    options = [word for command in commands for word in ("-ex", command)]
    return subprocess.run(["gdb", "-nx", "-batch", "-x", SCRIPT, *options, SUBJECT, *files],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          timeout=100).stdout


class Gdb(unittest.TestCase):
    def check_answers(self, output: str) -> None:
        tasks, _, afterwards = output.partition("\n==\n")
        # The backtraces follow the list, so they replace its entries.
        parts = dict(re.findall(r"^\d+ +thread \d+  (.*)\n((?:[# \tN].*\n?)*)", tasks, re.M))
        waits = ": waits for key_wait"
        expected = {"the thread" + waits: "main", "parked 'near'" + waits: "parked",
                    "parked 'afar'" + waits: "parked", "stopper: running": "stopper"}
        self.assertEqual(parts.keys(), {*expected, "the thread: runs its loop"}, output)
        for line, function in expected.items():
            frames = re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", parts[line], re.M)
            self.assertIn(function, frames, output)
            self.assertEqual(frames[-1], "main" if function == "main" else "sley__call_on", output)
            self.assertEqual("marker = 1234" in parts[line], waits in line, output)
            self.assertEqual("stopper" in frames, function == "stopper", output)
        self.assertIn("no such task", afterwards)
        self.assertRegex(afterwards, r"(?s)in stopper .* in sley__call_on [^\n]*\n(?!#)")
        self.assertNotRegex(output, r"Backtrace stopped|Python Exception")

    def test_a_live_process_and_its_core_file(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            core = f"{folder}/core"
            self.check_answers(gdb(["run stop", *QUESTIONS, f"gcore {core}"]))
            self.check_answers(gdb(QUESTIONS, core))

    def test_a_core_file_has_the_stacks_of_a_crowd(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            core = f"{folder}/core"
            gdb(["run stop crowd", f"sley gcore {core}"])
            output = gdb(["sley tasks parked", "sley bt 530"], core)
        self.assertEqual(output.count("  parked: waits for key_wait"), 530 + 1)
        self.assertRegex(output, r"(?s)\n#\d+ [^\n]*wait_for_key .* parked .* sley__call_on")


if __name__ == "__main__":
    unittest.main()
