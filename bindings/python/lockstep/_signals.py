"""Signals while the library trains."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


@contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Calls `stop` at each of STOPS that the application has no handler for.

    Python runs no handler while the main thread is in C, so a thread reads the wake-up pipe.
    """
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    taken = [number for number in STOPS if signal.getsignal(number) in defaults]
    if not taken or threading.current_thread() is not threading.main_thread():
        yield
        return
    source, sink = os.pipe()
    os.set_blocking(sink, False)

    def watch() -> None:
        while (number := os.read(source, 1)[0]) != 0:
            if number in taken:
                stop()

    watcher = threading.Thread(target=watch, daemon=True)
    with ExitStack() as undo:
        undo.callback(os.close, source)
        undo.callback(os.close, sink)
        watcher.start()
        undo.callback(watcher.join)
        undo.callback(os.write, sink, b"\0")  # a forked child may keep the pipe open
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(sink))
        for number in taken:
            undo.callback(signal.signal, number, signal.signal(number, lambda *_: None))
            signal.siginterrupt(number, False)
        yield
