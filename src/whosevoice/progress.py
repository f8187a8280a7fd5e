"""How long work says how far it is."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with what is being done, how many steps are done, and how many there are."""

T = TypeVar("T")


def ignore_progress(task: str, done: int, total: int) -> None:
    pass


def counted(items: Iterable[T], total: int, task: str, progress: Progress) -> Iterator[T]:
    progress(task, 0, total)
    for done, item in enumerate(items, 1):
        progress(task, done, total)
        yield item
