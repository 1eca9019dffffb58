"""Keep a result across scheduler passes for a short time."""

import time

#: The longest time for which a change that no cache key reflects goes unnoticed.
CACHE_SECONDS = 30


class ExpiringCache[KeyT, ValueT]:
    """A dictionary that is emptied every `CACHE_SECONDS`, which also bounds its size."""

    def __init__(self) -> None:
        self._items: dict[KeyT, ValueT] = {}
        self._expiry_time = 0.0

    def get_items(self) -> dict[KeyT, ValueT]:
        if (now := time.monotonic()) >= self._expiry_time:
            self._items, self._expiry_time = {}, now + CACHE_SECONDS
        return self._items

    def clear(self) -> None:
        self._items = {}
