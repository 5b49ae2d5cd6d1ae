"""Asynchronous work as a plain generator, in a script or inside a notebook's running loop."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from llm_etre.backends.protocol import Finished

GRACE_SECONDS = 2.0  # after Ctrl-C, for replies that are paid for and nearly here


class AsyncBridge:
    """The loop pauses while the caller stores what was delivered, so nothing is sent ahead of the store."""

    def __init__(self) -> None:
        self.stopping = asyncio.Event()  # once set, nothing new is sent
        self._loop = asyncio.new_event_loop()
        self._finished: Finished = []
        self._taken = self._loop.create_future()
        self._interrupted = False

    async def deliver(self, finished: Finished) -> None:
        """Returns once the caller has taken these replies."""
        self._finished += finished
        self._loop.stop()
        await asyncio.shield(self._taken)

    async def sleep(self, seconds: float) -> None:
        """Cut short by a stop."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.stopping.wait(), seconds)

    def run(self, work: Callable[[], Awaitable[None]]) -> Generator[Finished, None, None]:
        loop = self._loop
        task = asyncio.ensure_future(work(), loop=loop)
        task.add_done_callback(lambda _: loop.stop())
        with ExitStack() as stack:
            stack.callback(loop.close)
            turn = stack.enter_context(_turns(loop))
            stack.enter_context(self._deferring_interrupts(task))
            try:
                while not task.done():
                    turn()
                    if self._finished:
                        finished, self._finished = self._finished, []
                        yield finished
                    self._taken.set_result(None)
                    self._taken = loop.create_future()
            finally:
                self.stopping.set()
                task.cancel()
                while not task.done():
                    turn()
        if self._interrupted:
            raise KeyboardInterrupt
        task.result()

    @contextmanager
    def _deferring_interrupts(self, task: asyncio.Future[None]) -> Iterator[None]:
        """Raised at once, Ctrl-C could land between a reply's arrival and its storing."""

        def wind_down(delay: float) -> None:
            self.stopping.set()
            self._loop.call_later(delay, task.cancel)

        def interrupt(*_: Any) -> None:
            self._loop.call_soon_threadsafe(wind_down, 0 if self._interrupted else GRACE_SECONDS)
            self._interrupted = True

        is_ours = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if not is_ours or threading.current_thread() is not threading.main_thread():
            yield
            return
        signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def _turns(loop: asyncio.AbstractEventLoop) -> Iterator[Callable[[], None]]:
    """Yield a function that runs the loop until it is stopped. A thread can run only one loop."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        is_taken = False
    else:
        is_taken = True
    with ThreadPoolExecutor(1) as thread:
        yield (lambda: thread.submit(loop.run_forever).result()) if is_taken else loop.run_forever
