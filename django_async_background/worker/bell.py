import socket
from contextlib import suppress

from ..forks import private


class Bell:
    """Wakes a thread that waits in `poll`. Ringing is safe from any thread and from a signal handler."""

    def __init__(self) -> None:
        self._ear, self.pull = (private(each) for each in socket.socketpair())
        self.pull.setblocking(False)
        self._rung = False

    def fileno(self) -> int:
        return self._ear.fileno()

    def ring(self) -> None:
        if not self._rung:
            self._rung = True
            with suppress(OSError):
                self.pull.send(b"!")

    def hear(self) -> None:
        """Call it once the bell is readable, and look for the reason afterwards."""
        self._ear.recv(4096)
        self._rung = False

    def close(self) -> None:
        self._ear.close()
        self.pull.close()
