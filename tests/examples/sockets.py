"""Plain sockets on loopback, to talk to the examples."""

import socket
import struct

from support import PATIENCE_S, Server

LOOPBACK = "127.0.0.1:0"


def connect(server: Server) -> socket.socket:
    return socket.create_connection(server.address, timeout=PATIENCE_S)


def listen() -> socket.socket:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(PATIENCE_S)
    return listener


def accept(listener: socket.socket) -> socket.socket:
    peer = listener.accept()[0]
    peer.settimeout(PATIENCE_S)
    return peer


def closed_port() -> socket.socket:
    """It refuses connections, and no other program can take it."""
    port = socket.socket()
    port.bind(("127.0.0.1", 0))
    return port


def receive(client: socket.socket, size: int = 1 << 62) -> bytes:
    """Read `size` bytes, or fewer if the connection ends."""
    data = bytearray()
    while len(data) < size and (piece := client.recv(min(size - len(data), 1 << 16))):
        data += piece
    return bytes(data)


def send_and_end(client: socket.socket, data: bytes) -> None:
    client.sendall(data)
    client.shutdown(socket.SHUT_WR)


def reset(client: socket.socket) -> None:
    client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
