"""Relays TCP to a port on loopback, and holds back what goes there. Takes that port and the milliseconds to add.

It prints its own port. It is not in JavaScript, because Node's timers are off by up to a millisecond.
"""

import contextlib
import select
import socket
import sys
import time
from collections import deque

LOOPBACK = "127.0.0.1"
port, delay = int(sys.argv[1]), float(sys.argv[2]) / 1000
listener = socket.create_server((LOOPBACK, 0))
print(listener.getsockname()[1], flush=True)

# Each socket has its other end, and says whether what it sends is held back.
peers: dict[socket.socket, tuple[socket.socket, bool]] = {}
# Everything is held equally long, so the first entry is always the next that is due.
held: deque[tuple[float, socket.socket, bytes]] = deque()


def accept() -> None:
    client, _ = listener.accept()
    server = socket.create_connection((LOOPBACK, port))
    for end in client, server:
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    peers[client], peers[server] = (server, True), (client, False)


def pass_on(to: socket.socket, data: bytes) -> None:
    """Empty data stands for the end of the stream."""
    with contextlib.suppress(OSError):
        if data:
            to.sendall(data)
        else:
            to.shutdown(socket.SHUT_WR)


def receive(source: socket.socket) -> None:
    try:
        data = source.recv(1 << 16)
    except OSError:
        data = b""
    # A socket is closed when nothing refers to it any more.
    to, is_held = peers[source] if data else peers.pop(source)
    if is_held:
        held.append((time.monotonic() + delay, to, data))
    else:
        pass_on(to, data)


while True:
    # Unlike poll and epoll, select waits for parts of a millisecond.
    wait = max(held[0][0] - time.monotonic(), 0) if held else None
    for ready in select.select([listener, *peers], [], [], wait)[0]:
        if ready is listener:
            accept()
        else:
            receive(ready)
    while held and held[0][0] <= time.monotonic():
        pass_on(*held.popleft()[1:])
