"""The progress bar that `verbose` asks for."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, verbose: bool | int) -> Iterator[Callable[..., None] | None]:
    """If `verbose`, yield a function that takes the share that is done, and any line of news."""
    if not verbose:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns()[:-1], TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1.0)

        def report(done: float, news: str = "") -> None:
            bar.update(task, completed=done)
            if news:
                bar.console.print(news, highlight=False)

        yield report
        bar.update(task, completed=1.0)
