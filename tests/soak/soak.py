"""Soaks the example servers on one back end: soak.py BUILD_FOLDER SECONDS, with SLEY_BACKEND set.

A run is some rounds. Each has mixed clients with a burst of connections among them, a busy phase
and an overloaded one. It ends with a rest in which the servers must give back their descriptors
and memory."""

import asyncio
import logging
import os
import re
import resource
import signal
import ssl
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from datagram_clients import Aggregator, Backend, overload
from ground import PATIENCE_S, TIMEOUT_S, Address, require, tally
from http2_clients import Http2
from stream_clients import Cut, Https, Proxy, hold, make_site

SERVERS = "tests/soak/soak_servers"
SKIPPED = 77  # Its exit status where the back end is not available.
MIB = 1 << 20
CPU_SHARE = 0.25  # Of one core, for the clients and the servers together.
ROUND_S = 120
PHASE_SHARE = 0.1  # Of a round, for the busy phase and again for the overloaded one.
CROWD = 1000  # Connections that are ready at once in the busy phase.
MOST_HELD = 100_000
SPARE_DESCRIPTORS = 200  # For the other clients, and for the servers' own use.
# What malloc, OpenSSL and the caches may keep after a burst. Each of six rings has 4 MiB besides.
KEPT_MEMORY = {"epoll": 32 * MIB, "io_uring": 56 * MIB}
MANNERS = ("steady", "slow", "silent", "flooding", "resetting")

Visit = Callable[[], Awaitable[None]]


def say(text: str) -> None:
    print(f"{os.environ['SLEY_BACKEND']:>8}: {text}", flush=True)


@dataclass
class Use:
    memory: int = 0
    descriptors: int = 0

    def __str__(self) -> str:
        return f"{self.memory / MIB:.1f} MiB and {self.descriptors} descriptors"


@dataclass
class Server:
    process: subprocess.Popen[str]
    addresses: list[Address]

    def fields(self) -> list[str]:
        require(self.process.poll() is None, f"a server ended: status {self.process.returncode}")
        return Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()

    def cpu_s(self) -> float:
        return sum(map(int, self.fields()[11:13])) / os.sysconf("SC_CLK_TCK")

    def use(self) -> Use:
        return Use(int(self.fields()[21]) * resource.getpagesize(),
                   len(os.listdir(f"/proc/{self.process.pid}/fd")))


@contextmanager
def serving(listeners: int, *command: object) -> Iterator[Server]:
    """Run a server, which must log nothing, and end cleanly on SIGTERM."""
    with TemporaryFile("w+") as log, subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=log, text=True
    ) as process:
        try:
            assert process.stdout
            lines = [process.stdout.readline() for _ in range(listeners)]
            require(all(lines), f"{command[0]} did not start")
            yield Server(process, [("127.0.0.1", int(x.rpartition(":")[2])) for x in lines])
            process.terminate()
            require(process.wait(PATIENCE_S) == 0, f"{command[0]} did not end cleanly")
        finally:
            process.kill()
            log.seek(0)
            logged = log.read()
            sys.stderr.write(logged)
        require(not logged, f"{command[0]} logged the lines above")


def io_uring_is_refused(build: Path) -> bool:
    return subprocess.run([build / SERVERS], capture_output=True).returncode == SKIPPED


def most_connections() -> int:
    """Raise the soft limit on descriptors to the hard one, and give what fits."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    most = min(MOST_HELD, hard - SPARE_DESCRIPTORS)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 13):
        # Each task's stack takes two mappings there.
        most = min(most, int(Path("/proc/sys/vm/max_map_count").read_text()) // 2 - 2000)
    return most


class Soak:
    def __init__(self, servers: Server, echo: Server, https: Https, http2: Http2,
                 held: int) -> None:
        self.servers, self.both, self.held = servers, (servers, echo), held
        self.aggregator = Aggregator(servers.addresses[0])
        self.streams = Proxy(servers.addresses[1], https.idle_s), https, http2
        self.idle_s = https.idle_s
        self.may_visit = asyncio.Event()
        self.peak = Use()

    def use(self) -> Use:
        uses = [server.use() for server in self.both]
        return Use(sum(use.memory for use in uses), sum(use.descriptors for use in uses))

    def cpu_s(self) -> float:
        return time.process_time() + sum(server.cpu_s() for server in self.both)

    async def pace(self) -> None:
        """Let visits begin only while the CPU used is within its share. A burst is forgiven."""
        debt_s, before, then = 0.0, self.cpu_s(), time.monotonic()
        while True:
            (self.may_visit.set if debt_s <= 0 else self.may_visit.clear)()
            await asyncio.sleep(0.05)
            used, now = self.cpu_s(), time.monotonic()
            debt_s = min(max(debt_s + used - before - (now - then) * CPU_SHARE, 0), CPU_SHARE)
            before, then = used, now

    async def run_visit(self, visit: Visit) -> None:
        """A client that was itself late enough to be dropped tries again, but not for long."""
        async with asyncio.timeout(PATIENCE_S):
            while True:
                try:
                    await visit()
                    break
                except Cut as cut:
                    if cut.after_s < self.idle_s:
                        raise
                    tally["late"] += 1
        tally[visit.__qualname__] += 1

    async def keep_visiting(self, visits: list[Visit], until: float) -> None:
        while True:
            for visit in visits:
                await self.may_visit.wait()
                await self.run_visit(visit)
            if time.monotonic() >= until:
                return

    def note_peak(self) -> bool:
        self.peak = self.use()
        require(self.peak.descriptors > self.held, "the connections were not all open at once")
        return False

    async def load(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        async with asyncio.TaskGroup() as group:
            for kind in self.streams:
                for manner in MANNERS + ("steady", "resetting") * 3:
                    group.create_task(self.keep_visiting([getattr(kind, manner)], until))
            visits = [getattr(self.aggregator, manner) for manner in MANNERS]
            group.create_task(self.keep_visiting(visits, until))
            await asyncio.sleep(seconds / 4)
            await asyncio.to_thread(hold, self.servers.addresses[3], self.held, self.note_peak)

    @asynccontextmanager
    async def long_turns(self) -> AsyncIterator[None]:
        """Meanwhile each worker has a task with long turns, and steady clients must be served."""
        async def keep_steady(visit: Visit) -> None:
            await self.run_visit(visit)
            while not over.is_set():
                await self.run_visit(visit)

        over = asyncio.Event()
        self.servers.process.send_signal(signal.SIGUSR1)
        async with asyncio.TaskGroup() as group:
            for kind in self.streams:
                group.create_task(keep_steady(kind.steady))
            yield
            over.set()
        self.servers.process.send_signal(signal.SIGUSR2)

    async def stall(self) -> None:
        """Stop the servers for longer than the aggregator's timeout, while its requests wait."""
        await asyncio.sleep(TIMEOUT_S / 8)
        self.servers.process.send_signal(signal.SIGSTOP)
        try:
            await asyncio.sleep(TIMEOUT_S * 1.5)
        finally:
            self.servers.process.send_signal(signal.SIGCONT)
        tally["stalls"] += 1

    async def be_busy(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        async with self.long_turns(), asyncio.TaskGroup() as group:
            group.create_task(asyncio.to_thread(hold, self.servers.addresses[3],
                                                min(CROWD, self.held),
                                                lambda: time.monotonic() < until))
            while True:
                await self.run_visit(self.aggregator.steady)
                await asyncio.gather(self.run_visit(self.aggregator.delayed), self.stall())
                if time.monotonic() >= until:
                    break

    async def be_overloaded(self, seconds: float) -> None:
        async with self.long_turns():
            await asyncio.to_thread(overload, self.aggregator.address, seconds)
            await self.run_visit(self.aggregator.recover)

    async def rest(self, most: Use) -> Use:
        deadline = time.monotonic() + PATIENCE_S
        while (use := self.use()).memory > most.memory or use.descriptors > most.descriptors:
            require(time.monotonic() < deadline, f"{use} at rest; {most} are allowed")
            await asyncio.sleep(0.1)
        return use

    async def run(self, seconds: float) -> None:
        async with asyncio.TaskGroup() as group:
            pacing = group.create_task(self.pace())
            await self.run_rounds(seconds)
            pacing.cancel()

    async def run_rounds(self, seconds: float) -> None:
        start, rounds = time.monotonic(), max(1, round(seconds / ROUND_S))
        for kind in self.streams:  # Whatever is opened at first use is open after this.
            await self.run_visit(kind.steady)
        await asyncio.sleep(0.2)
        cold = self.use()
        say(f"{cold} at the start")
        most = Use(cold.memory + KEPT_MEMORY[os.environ["SLEY_BACKEND"]], cold.descriptors)
        for done in range(1, rounds + 1):
            phase_s = seconds / rounds * PHASE_SHARE
            await self.load(start + seconds * done / rounds - 2 * phase_s - self.idle_s
                            - time.monotonic())
            await self.be_busy(phase_s)
            await self.be_overloaded(phase_s)
            use = await self.rest(most)
            if rounds > 1:
                await asyncio.sleep(5)  # For what is given back last.
                use = self.use()
            say(f"round {done} of {rounds}: {self.peak} with {self.held} held, {use} at rest")
            say(f"so far {tally['connections']} connections, {tally['datagrams']} UDP answers and "
                f"{tally['bytes'] // MIB} MiB verified; {tally['late']} late clients dropped")
            if done == 3:  # By now every cache and heap has been through a burst.
                most.memory = min(most.memory, use.memory + 8 * MIB)
        self.conclude(time.monotonic() - start)

    def conclude(self, seconds: float) -> None:
        for kind in (self.aggregator, *self.streams):
            name = type(kind).__name__
            counts = {manner: tally[f"{name}.{manner}"] for manner in MANNERS}
            say(f"{name} visits: " + ", ".join(f"{n} {manner}" for manner, n in counts.items()))
        say(f"{tally['stalls']} stalls; under overload, {tally['served']} good answers to "
            f"{tally['offered']} requests")
        say(f"passed in {seconds:.0f} s on {self.cpu_s() / seconds:.2f} cores")


async def main(build: Path, seconds: float) -> None:
    if running := asyncio.current_task():  # So that the servers are stopped too.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)
    if os.environ["SLEY_BACKEND"] == "io_uring" and io_uring_is_refused(build):
        say("skipped: it is not available")
        return
    held = min(most_connections(), int(seconds * 1000))
    idle_s = 2 if seconds < 60 else 10  # The servers drop a client that is idle this long.
    with ExitStack() as stack:
        keys, site = (Path(stack.enter_context(TemporaryDirectory())) for _ in range(2))
        subprocess.run([Path(__file__).parent / "../support/certificates.sh", keys], check=True)
        files = make_site(site)
        backends = [Backend(second).socket.getsockname() for second in (False, True)]
        echo = stack.enter_context(serving(1, build / "examples/echo", "127.0.0.1:0", 2))
        targets = [f"{host}:{port}" for host, port in echo.addresses + backends]
        servers = stack.enter_context(serving(
            4, build / SERVERS, site, keys / "good.pem", keys / "good.key",
            *targets, idle_s, TIMEOUT_S))
        tls = ssl.create_default_context(cafile=keys / "ca.pem")
        https = Https(servers.addresses[2], idle_s, tls, files)
        offering_h2 = ssl.create_default_context(cafile=keys / "ca.pem")
        offering_h2.set_alpn_protocols(["h2"])
        http2 = Http2(servers.addresses[2], idle_s, offering_h2, files)
        await Soak(servers, echo, https, http2, held).run(seconds)


if __name__ == "__main__":
    # asyncio warns of each write to a connection that the server has dropped.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    try:
        asyncio.run(main(Path(sys.argv[1]), float(sys.argv[2])))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("the soak was interrupted")
