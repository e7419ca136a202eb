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
    def reports(self) -> list[tuple[int, str]]:
        done = support.run("timers")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        lines = (line.split(" ms  ") for line in done.stdout.splitlines())
        return [(int(elapsed_ms), text) for elapsed_ms, text in lines]

    def assert_in_order_and_never_early(self, reports: list[tuple[int, str]]) -> None:
        self.assertEqual([text for _, text in reports], [text for _, text in EXPECTED])
        for (elapsed_ms, text), (due_ms, _) in zip(reports, EXPECTED):
            self.assertGreaterEqual(elapsed_ms, due_ms, text)

    def test_waits_end_in_order_and_never_early(self) -> None:
        # After a stall, waits on both clocks are due at once, and either may come first. A wall
        # clock wait that is always late would lose every time.
        for _ in range(5):
            reports = self.reports()
            if reports[1][1] == "wall handler: Success":
                break
            self.assert_in_order_and_never_early([reports[0], reports[2], reports[1], *reports[3:]])
        self.assert_in_order_and_never_early(reports)


if __name__ == "__main__":
    unittest.main()
