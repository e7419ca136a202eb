"""The other end of websocket_peers_test.c, on Python's websockets: FOLDER [URL].

It is a client of URL, or else a server that prints its port. Unless FOLDER is empty, it speaks TLS
with the certificates there.
"""

import asyncio
import os
import ssl
import sys

DEBIAN_PYTHON = "/usr/bin/python3"

try:
    import websockets
except ImportError:  # The python3 on PATH may not be the one that has Debian's packages.
    if sys.executable == DEBIAN_PYTHON:
        raise
    os.execv(DEBIAN_PYTHON, [DEBIAN_PYTHON, *sys.argv])

FOLDER = sys.argv[1]
MESSAGES = ["", "caf\u00e9 \U0001f600" * 20, b"", bytes(range(256)) * 1000]


async def client(url):
    context = ssl.create_default_context(cafile=f"{FOLDER}/ca.pem") if FOLDER else None
    async with websockets.connect(url, ssl=context, subprotocols=["other", "echo"]) as ws:
        assert ws.subprotocol == "echo"
        for message in MESSAGES:
            await ws.send(message)
            assert await ws.recv() == message
        await ws.send(["in ", "three ", "fragments"])
        assert await ws.recv() == "in three fragments"
        await (await ws.ping(b"anyone?"))
        await ws.close(4000, "done")
        assert ws.close_code == 4000


async def server():
    context = None
    if FOLDER:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(f"{FOLDER}/good.pem", f"{FOLDER}/good.key")
    closed = asyncio.get_running_loop().create_future()

    async def echo_in_fragments(ws):
        try:
            async for message in ws:
                await (await ws.ping())
                await ws.send([message[:1], message[1:]])
        finally:
            closed.set_result((ws.close_code, ws.close_reason))

    async with websockets.serve(echo_in_fragments, "127.0.0.1", 0, ssl=context,
                                subprotocols=["echo"]) as listening:
        print(listening.sockets[0].getsockname()[1], flush=True)
        assert await closed == (1000, "done")


asyncio.run(asyncio.wait_for(client(sys.argv[2]) if sys.argv[2:] else server(), 25))
