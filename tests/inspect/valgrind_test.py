"""sley under valgrind's memcheck. The first argument is the subject program."""

import subprocess
import sys
import unittest

SUBJECT = sys.argv.pop(1)


def memcheck(scene: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["valgrind", "--leak-check=full", "--error-exitcode=9", SUBJECT, scene],
                          capture_output=True, text=True, timeout=100)


class Valgrind(unittest.TestCase):
    def test_tasks_threads_and_sockets_run_clean(self) -> None:
        done = memcheck("everything")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotRegex(done.stderr, r"(?i)warning|sley: (?!valgrind cannot follow)")

    def test_a_freed_op_is_seen(self) -> None:
        self.assertRegex(memcheck("misuse").stderr, r"(?s)Invalid read.*free'd.*sley_sleep")


if __name__ == "__main__":
    unittest.main()
