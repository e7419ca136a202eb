"""The parallel example runs commands as people write them, some at a time, and stops them."""

import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import support


class ParallelTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def parallel(self, commands: bytes, jobs: int = 1, seconds: float = 60) -> tuple[int, str, str]:
        done = subprocess.run(
            support.command("parallel", jobs, seconds),
            input=commands, capture_output=True, cwd=self.folder, timeout=support.PATIENCE_S,
        )
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    def test_reads_commands_as_editors_save_them(self) -> None:
        commands = "\ufeffecho one\r\n\r\n \t\n# note\n  echo 'twö  '\r\ncat\necho last".encode()
        self.assertEqual(self.parallel(commands), (0, "one\ntwö  \nlast\n", ""))
        self.assertEqual(self.parallel(b""), (0, "", ""))

    def test_names_a_line_that_it_cannot_read(self) -> None:
        status, output, errors = self.parallel("echo one\n".encode("utf-16"))
        self.assertEqual((status, output), (1, ""))
        self.assertRegex(errors, "line 1: .*UTF-16")
        status, output, errors = self.parallel(b"echo one\necho " + b"x" * 70000)
        self.assertEqual((status, output), (1, "one\n"))
        self.assertRegex(errors, "line 2: .*64 KiB")

    def test_runs_as_many_at_once_as_asked_and_keeps_each_output_whole(self) -> None:
        gate = "echo + >>log; until [ $(grep -c + log) -ge 3 ]; do sleep 0.01; done; echo - >>log"
        commands = "".join(f"echo {n}; {gate}; echo {n} >&2\n" for n in range(9))
        status, output, errors = self.parallel(commands.encode(), jobs=3)
        self.assertEqual((status, errors), (0, ""))
        self.assertEqual(output.split()[::2], output.split()[1::2])
        self.assertEqual(sorted(output.split()[::2]), [str(n) for n in range(9)])
        log = (self.folder / "log").read_text().split()
        self.assertEqual(max(2 * log[:n].count("+") - n for n in range(len(log))), 3)

    def test_reports_each_failure_and_goes_on(self) -> None:
        commands = b"exit 3\necho begun; sleep 600 | cat\nkill -9 $$\necho fine\n"
        status, output, errors = self.parallel(commands, seconds=1.5)
        self.assertEqual((status, output), (1, "begun\nfine\n"))
        reasons = [line.split(": ")[1] for line in errors.splitlines()]
        self.assertEqual(reasons, ["exit code 3", "timed out", "signal 9"])

    def test_says_when_output_is_cut(self) -> None:
        status, output, errors = self.parallel(b"head -c 2000000 /dev/zero\n")
        self.assertEqual((status, len(output)), (1, 1 << 20))
        self.assertIn("output cut", errors)

    def test_works_between_files_and_reports_a_full_disk(self) -> None:
        source, sink = self.folder / "commands", self.folder / "output"
        source.write_text("echo one\necho two\n")
        for path, expected in (sink, ""), (Path("/dev/full"), "No space left"):
            with source.open() as commands, path.open("w") as output:
                done = subprocess.run(
                    support.command("parallel", 1, 60), stdin=commands, stdout=output,
                    stderr=subprocess.PIPE, text=True, timeout=support.PATIENCE_S,
                )
            self.assertEqual(done.returncode, 1 if expected else 0)
            self.assertIn(expected, done.stderr)
        self.assertEqual(sink.read_text(), "one\ntwo\n")

    def test_an_interrupt_stops_the_commands_first(self) -> None:
        with subprocess.Popen(
            support.command("parallel", 1, 600), cwd=self.folder, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
        ) as process:
            assert process.stdin and process.stdout
            process.stdin.write("trap 'echo stopped; exit' TERM; touch up; sleep 600 & wait\n")
            process.stdin.write("echo never\n")
            process.stdin.flush()
            deadline = time.monotonic() + support.PATIENCE_S
            while not (self.folder / "up").exists() and time.monotonic() < deadline:
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(support.PATIENCE_S), 130)
            self.assertIn(process.stdout.read(), ["stopped\n", "Terminated\nstopped\n"])

    def test_explains_bad_arguments(self) -> None:
        for arguments in (), (0, 1), (1.5, 1), (2, "5s"), (2, -1), (2, "nan"):
            done = support.run("parallel", *arguments)
            self.assertEqual(done.returncode, 2)
            self.assertIn("usage", done.stderr)


if __name__ == "__main__":
    unittest.main()
