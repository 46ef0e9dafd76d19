"""A progress bar on stderr, drawn only on a terminal and only after the first update."""

import contextlib
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.progress import Progress

from knnlet.callbacks import ProgressCallback


@contextlib.contextmanager
def show_progress_bar(title: str) -> Iterator[ProgressCallback]:
    """Yield a callback that updates a bar labeled `title`. The bar is erased on exit."""
    display = Progress(
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty(),
    )
    task_id = display.add_task(title)

    def update_progress(completed: int, total: int) -> None:
        display.start()
        display.update(task_id, completed=completed, total=total)

    try:
        yield update_progress
    finally:
        if display.live.is_started:
            display.stop()
