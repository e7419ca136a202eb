"""SLEY_TRACE, read with a real JSON parser. The first argument is the subject program."""

import fcntl
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

from support import WINE, main

SUBJECT = sys.argv.pop(1)
Event = dict[str, Any]


def parse(data: bytes) -> list[Event]:
    events: list[Event] = json.loads(data.decode("utf-8"))["traceEvents"]
    return events


def pick(events: list[Event], **fields: object) -> list[Event]:
    return [e for e in events if all(e.get(key) == value for key, value in fields.items())]


class Trace(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = Path(folder.name, "a trace.json")

    def run_subject(self, *args: str | bytes, **env: str) -> subprocess.CompletedProcess[bytes]:
        env = {**os.environ, "SLEY_TRACE": str(self.path), **env}
        return subprocess.run([*WINE, SUBJECT, *args], env=env, capture_output=True, timeout=60)

    def trace(self, *args: str | bytes) -> list[Event]:
        done = self.run_subject(*args)
        self.assertEqual((done.returncode, done.stderr), (0, b""))
        return parse(self.path.read_bytes())

    def test_each_thread_has_a_track_with_its_turns(self) -> None:
        events = self.trace("threads", "nap")
        tracks = {e["tid"] for e in pick(events, ph="M", name="thread_name")}
        self.assertEqual(len(tracks), 2)
        here, there = pick(events, ph="X", name="nap"), pick(events, ph="X", name="napper")
        self.assertEqual((len(here), len(there)), (2, 2))
        self.assertEqual({here[0]["tid"], there[0]["tid"]}, tracks)
        self.assertEqual(here[0]["args"], {"function": "napper"})
        self.assertEqual(len(pick(events, ph="X", cat="callback", name="posted")), 1)

    def test_a_wait_spans_from_one_turn_to_the_next(self) -> None:
        events = self.trace("threads", "nap")
        first, second = pick(events, ph="X", name="nap")
        begin, end = pick(events, cat="wait", name="sleep", tid=first["tid"])
        self.assertEqual((begin["ph"], end["ph"], begin["id"]), ("b", "e", end["id"]))
        self.assertTrue(first["ts"] <= begin["ts"] < second["ts"] <= end["ts"])
        self.assertGreaterEqual(end["ts"] - first["ts"], 30000)

    def test_arrows_lead_from_the_waker_to_the_woken(self) -> None:
        events = self.trace("threads", "nap")
        ends = pick(events, ph="f")
        self.assertTrue(ends)
        for end in ends:
            (start,) = pick(events, ph="s", id=end["id"])
            self.assertNotEqual(start["tid"], end["tid"])
            self.assertLessEqual(start["ts"], end["ts"])
            for point in start, end:
                self.assertTrue(pick(events, ph="X", tid=point["tid"], ts=point["ts"]))

    def test_names_stay_text(self) -> None:
        cases = {b'"},\\ \n\t%s\x01': '"},\\ \n\t%s\x01', "é漢🙂".encode(): "é漢🙂",
                 b"a\xff\xc0\x80\xed\xa0\x80\xe6": "a" + "\ufffd" * 7,
                 "漢".encode() * 500: "漢" * 42, b"\x01" * 500: "\x01" * 127}
        for given, shown in cases.items():
            self.assertEqual(len(pick(self.trace("threads", given), ph="X", name=shown)), 2)

    def test_the_size_is_bounded(self) -> None:
        done = self.run_subject("everything", SLEY_TRACE_LIMIT="100 kB")
        self.assertEqual((done.returncode, done.stderr.count(b"reached its limit")), (0, 1))
        self.assertIn(self.path.stat().st_size, range(100_000, 102_401))
        self.assertEqual(parse(self.path.read_bytes())[-1]["name"], "trace is full")

    def test_a_killed_program_leaves_a_valid_file(self) -> None:
        self.path.write_text("x" * 100_000)
        self.assertEqual(self.run_subject("killed").returncode, -9)
        self.assertTrue(pick(parse(self.path.read_bytes()), ph="X", name="napper"))

    def test_a_pipe_takes_a_trace(self) -> None:
        done = self.run_subject("everything", SLEY_TRACE="/dev/stdout")
        self.assertEqual(len(pick(parse(done.stdout), ph="X", name="yielder")), 2 * 2001)

    def test_a_forked_child_has_its_own_file(self) -> None:
        events = self.trace("fork")
        (other,) = self.path.parent.glob(self.path.name + ".*")
        self.assertTrue(pick(events, name="parent") and not pick(events, name="child"))
        self.assertTrue(pick(parse(other.read_bytes()), name="child"))

    def test_no_file_is_made_beside_a_device(self) -> None:
        self.path.symlink_to("/dev/null")
        with open(self.path, "wb") as device:
            fcntl.flock(device, fcntl.LOCK_SH)
            done = self.run_subject("fork")
        self.assertEqual((done.returncode, done.stderr.count(b"is ignored")), (0, 1))  # the child
        self.assertEqual(list(self.path.parent.iterdir()), [self.path])

    def test_bad_settings_are_explained_and_the_program_runs(self) -> None:
        for env, words in [({"SLEY_TRACE": str(self.path / "x")}, b"No such file or directory"),
                           ({"SLEY_TRACE": "/dev/full"}, b"No space left on device"),
                           ({"SLEY_TRACE_LIMIT": "big"}, b"use a size")]:
            done = self.run_subject("threads", "nap", **env)
            self.assertEqual((done.returncode, done.stderr.count(words)), (0, 1))


if __name__ == "__main__":
    main()
