"""The news that a task leaves for the driver while it runs."""

import threading
import time


class Mailbox:
    """What waits for the driver's next visit."""

    def __init__(self, sent: float | None = None) -> None:
        self.sent = time.monotonic() if sent is None else sent  # when the task was, on this machine's clock
        self._news: list[object] = []
        self._lock = threading.Lock()

    def add(self, news: object) -> None:
        with self._lock:
            self._news.append(news)

    def replace(self, news: object) -> None:
        """It makes any earlier news of its type worthless."""
        self.discard(type(news))
        self.add(news)

    def discard(self, kind: type) -> None:
        with self._lock:
            self._news = [old for old in self._news if type(old) is not kind]

    def collect(self) -> list[object]:
        with self._lock:
            news, self._news = self._news, []
        return news
