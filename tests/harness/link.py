"""The network between one node and its database, which a test can break."""

import socket
import threading
from contextlib import suppress


class Link:
    """Forwards a loopback port to another."""

    def __init__(self, target: int) -> None:
        self._target = target
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self._sockets: list[socket.socket] = []
        self._is_cut = False
        self._flowing = threading.Event()
        self._flowing.set()
        self._trap: tuple[bytes, str] | None = None
        self._skip = 0
        self._dropped: tuple[bytes, ...] = ()
        self._delayed = threading.Event()
        self.sprung = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self) -> None:
        """Resets every connection, and each new one."""
        self._is_cut = True
        for end in list(self._sockets):
            _hang_up(end)

    def redirect(self, target: int) -> None:
        """New connections go to another port."""
        self._target = target

    def stall(self) -> None:
        """Lets nothing through, and says nothing of it."""
        self._flowing.clear()

    def mend(self) -> None:
        self._is_cut = False
        self._flowing.set()

    def lose(self, what: str, marker: bytes, skip: int = 0) -> None:
        """Resets the connection of the next statement that holds `marker`, and sets `sprung`.

        `what` is lost: the "request", or only its "reply". A "late request" arrives upon `deliver`.
        To lose "time" is to reset nothing, and to `stall` from the reply on.
        It lets `skip` such statements by first.
        """
        self.sprung.clear()
        self._trap, self._skip = (marker, what), skip

    def hold_back(self, marker: bytes) -> None:
        """Keeps the next statement that holds `marker` until `deliver`, and sets `sprung`."""
        self.lose("nothing", marker)

    def drop(self, *markers: bytes) -> None:
        """From now on, resets the connection of every statement that holds one of these."""
        self._dropped = markers

    def deliver(self) -> None:
        self._delayed.set()

    def close(self) -> None:
        self.cut()
        self._flowing.set()
        self.deliver()
        _hang_up(self._listener)
        for end in [self._listener, *self._sockets]:
            end.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                node, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[node], daemon=True).start()

    def _serve(self, node: socket.socket) -> None:
        server, is_deaf = socket.socket(), threading.Event()
        for end in (node, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.append(end)
        with suppress(OSError):
            server.connect(("127.0.0.1", self._target))
            threading.Thread(target=self._relay_replies, args=[server, node, is_deaf], daemon=True).start()
            while not self._is_cut and (data := node.recv(1 << 20)):
                self._flowing.wait()
                if any(marker in data for marker in self._dropped):
                    break
                match self._spring(data):
                    case "request":
                        break
                    case "reply":
                        is_deaf.set()
                    case "time":
                        self.stall()
                    case "late request":
                        _hang_up(node)
                        self._delayed.wait()
                    case "nothing":
                        self._delayed.wait()
                server.sendall(data)
        _hang_up(node)
        _hang_up(server)

    def _spring(self, data: bytes) -> str | None:
        if not (trap := self._trap) or trap[0] not in data:
            return None
        if self._skip:
            self._skip -= 1
            return None
        self._trap = None
        self.sprung.set()
        return trap[1]

    def _relay_replies(self, server: socket.socket, node: socket.socket, is_deaf: threading.Event) -> None:
        with suppress(OSError):
            while data := server.recv(1 << 20):
                self._flowing.wait()
                if is_deaf.is_set():
                    break
                node.sendall(data)
        _hang_up(node)
        _hang_up(server)


def _hang_up(end: socket.socket) -> None:
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
