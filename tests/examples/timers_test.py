"""The timers example reports each wait in order, and none of them early."""

import unittest

import support

EXPECTED = [
    (100, "blocking wait: Success"),
    (200, "wall handler: Success"),
    (500, "steady handler: Success"),
    (600, "one-hour wait: Operation canceled"),
    (700, "tick: Success"),
    (800, "tick: Success"),
    (900, "tick: Success"),
]


class TimersTest(unittest.TestCase):
    def test_waits_end_in_order_and_never_early(self) -> None:
        done = support.run("timers")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        lines = [line.split(" ms  ") for line in done.stdout.splitlines()]
        self.assertEqual([text for _, text in lines], [text for _, text in EXPECTED])
        for (elapsed_ms, text), (due_ms, _) in zip(lines, EXPECTED):
            self.assertGreaterEqual(int(elapsed_ms), due_ms, text)


if __name__ == "__main__":
    unittest.main()
