"""Solvers report their progress here, and whoever runs them may listen."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[], None]
Listener = Callable[[str, int | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener] = ContextVar("listener", default=lambda *_: nullcontext(lambda: None))


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def task(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A piece of work of `total` steps, or of unknown length. Call the result after each step."""
    return _listener.get()(description, total)


def steps(description: str, total: int) -> Iterator[int]:
    with task(description, total) as advance:
        for step in range(total):
            yield step
            advance()
