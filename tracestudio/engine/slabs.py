"""Large stretches of memory that chunks are recorded straight into, and that are used again once those are gone.

Touching fresh memory costs more than recording into it does.
"""

import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracestudio.engine.memory import align, host_address

SLAB_BYTES = 48 << 20
_COPIED_BYTES = 1 << 15  # a small piece is copied out, so that it does not keep a whole slab alive
_spare: deque[NDArray[np.uint8]] = deque(maxlen=6)


class Column:
    """Hands out room for up to `capacity` rows at a time, at `address`."""

    def __init__(self, dtype: np.dtype, capacity: int) -> None:
        self.dtype, self.room = dtype, capacity * dtype.itemsize
        self._renew()

    def _renew(self) -> None:
        size = max(SLAB_BYTES, 2 * self.room)
        try:
            memory = _spare.pop() if size == SLAB_BYTES else np.empty(size, np.uint8)
        except IndexError:
            memory = np.empty(size, np.uint8)
        self._rest = np.frombuffer(memory.data, np.uint8)  # all views keep this one alive, and it alone
        if size == SLAB_BYTES:
            weakref.finalize(self._rest, _spare.append, memory).atexit = False
        self.address = self._start = host_address(self._rest)

    def rewind(self) -> None:
        """Start again in memory that is touched already, if all that was taken from this slab is gone."""
        if self.address != self._start:
            whole, used = weakref.ref(self._rest.base), self.address - self._start
            del self._rest
            if (kept := whole()) is None:
                self._renew()
            else:
                self._rest = kept[used:]

    def take(self, count: int) -> NDArray[Any]:
        """The first `count` rows. `address` then leads to new room."""
        size = count * self.dtype.itemsize
        rows = self._rest[:size]
        if size <= _COPIED_BYTES:
            return np.frombuffer(rows.copy(), self.dtype)
        self._rest, self.address = self._rest[align(size, 64) :], self.address + align(size, 64)
        if self._rest.size < self.room:
            self._renew()
        return np.frombuffer(rows, self.dtype)
