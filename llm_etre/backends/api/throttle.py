"""A concurrency limit that backs off under rate limits and recovers."""

import asyncio
from collections import deque

BACK_OFF = 0.5
RECOVERY = 0.1  # slots for each success


class Throttle:
    def __init__(self, ceiling: int) -> None:
        self.ceiling = ceiling
        self.limit = float(ceiling)
        self._active = self._round = 0
        self._waiting: deque[asyncio.Future[None]] = deque()

    async def enter(self) -> int:
        """Wait for a slot. Returns the round to give to `back_off`."""
        if self._waiting or not self._has_room():
            self._waiting.append(turn := asyncio.get_running_loop().create_future())
            await turn
        else:
            self._active += 1
        return self._round

    def leave(self) -> None:
        self._active -= 1
        while self._waiting and self._has_room():
            if not (turn := self._waiting.popleft()).done():
                self._active += 1
                turn.set_result(None)

    def recover(self) -> None:
        self.limit = min(self.ceiling, self.limit + RECOVERY)

    def back_off(self, started_in: int) -> None:
        """Requests that were in flight together hit one limit, so they halve it once."""
        if started_in == self._round:
            self._round += 1
            self.limit = max(1.0, self.limit * BACK_OFF)

    def _has_room(self) -> bool:
        return self._active < int(self.limit)
