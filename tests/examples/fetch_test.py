"""The fetch example, against nginx and against a server that never answers."""

import select
import signal
import socket
import subprocess
import unittest
from contextlib import ExitStack

from daemons import certificates, daemon
from support import PATIENCE_S, command, main, run


class FetchTest(unittest.TestCase):
    def test_reports_each_url_and_fails_if_any_does(self) -> None:
        with certificates() as made, daemon("nginx", f"""server {{
            listen 127.0.0.1:@PORT@ ssl;
            ssl_certificate {made}/good.pem; ssl_certificate_key {made}/good.key;
            location / {{ return 200 hello; }} location /gone {{ return 404 no; }}
        }}""") as nginx:
            site = f"https://127.0.0.1:{nginx.port}"
            urls = [f"{site}/{n}" for n in range(30)]
            good = run("fetch", "-j", 7, "-c", made / "ca.pem", *urls)
            mixed = run("fetch", "-j", 1, "-c", made / "ca.pem", f"{site}/gone", "file:///", site)
            untrusted = run("fetch", site)
        self.assertEqual(good.returncode, 0, good.stdout + good.stderr)
        for url in urls:
            self.assertIn(f"] {url}: 200, 5 bytes\n", good.stdout)
        self.assertIn("fetched 30 of 30, 150 bytes", good.stdout)
        self.assertEqual((mixed.returncode, untrusted.returncode), (1, 1))
        self.assertRegex(mixed.stdout, r"\[1/3\].*404.*\n\[2/3\].*not supported.*\n\[3/3\].*200")
        self.assertIn("certificate", untrusted.stdout)

    def test_keeps_to_its_limit_shows_progress_and_stops_on_an_interrupt(self) -> None:
        with ExitStack() as stack:
            silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            silent.settimeout(PATIENCE_S)
            urls = [f"http://127.0.0.1:{silent.getsockname()[1]}/"] * 5
            process = stack.enter_context(subprocess.Popen(
                command("fetch", "-j", 2, *urls),
                stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            for _ in range(2):
                stack.enter_context(silent.accept()[0])
            assert process.stderr
            self.assertEqual(process.stderr.readline(), "0 of 5 done, 0 bytes so far\n")
            self.assertFalse(select.select([silent], [], [], 0)[0])
            process.send_signal(signal.SIGINT)
            self.assertIn("fetched 0 of 5", process.communicate(timeout=PATIENCE_S)[0])
            self.assertEqual(process.returncode, 1)
            self.assertIn("timed out", run("fetch", "-t", 0.05, urls[0]).stdout)

    def test_bad_arguments_get_the_usage(self) -> None:
        for arguments in [], ["-j", "0", "file:///"], ["-t", "soon", "file:///"]:
            done = run("fetch", *arguments)
            self.assertEqual(done.returncode, 2)
            self.assertIn("usage", done.stderr)


if __name__ == "__main__":
    main()
