"""The `widemargin` command. Each command imports what it needs, so that `--help` is quick."""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import is_dataclass

from cyclopts import App, CycloptsError, Parameter

from widemargin.cli import applying, explaining, serving, training
from widemargin.cli.display import inert
from widemargin.compute.extras import MissingExtraError

app = App(
    name="widemargin",
    help="Exact support vector machines, from a file to predictions.",
    default_parameter=Parameter(negative_iterable=(), show_default=False),
    result_action="return_none",
)
COMMANDS: tuple[Callable[..., None], ...] = (
    training.train,
    applying.predict,
    applying.evaluate,
    applying.compare,
    explaining.explain,
    explaining.info,
    training.update,
    serving.serve,
    serving.experiment,
    training.export,
    training.warmup,
    training.demo,
)
for place, command in enumerate(COMMANDS):
    app.command(command, sort_key=place)


def run() -> None:
    """Run the command line as a whole process, and exit with its status."""
    gc.set_threshold(200_000)  # imports and rows make many objects and few cycles
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _unwind)
    status = main()
    gc.freeze()  # or the interpreter would go through them all on its way out
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. A user's error is one message and a non-zero exit."""
    # Arrow's own allocator reserves a gigabyte of address space, which `ulimit -v` counts.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if isinstance(sys.stdout, io.TextIOWrapper):  # escape what the terminal cannot show
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: _complain("Warning", message)
        logger, teller = logging.getLogger("widemargin"), logging.StreamHandler()
        teller.setFormatter(logging.Formatter("Note: %(message)s"))
        logger.setLevel(logging.INFO)
        logger.addHandler(teller)
        try:
            app(arguments, print_error=False, exit_on_error=False)
            sys.stdout.flush()
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except CycloptsError as error:  # which also wraps what a class of options refuses
            _complain("Error", error)
            return 1 if is_dataclass(getattr(error, "target_type", None)) else 2
        except (ValueError, OSError, MemoryError, MissingExtraError) as error:
            _complain("Error", _cause(error))
            return 1
        finally:
            logger.removeHandler(teller)
    return 0


def _unwind(number: int, frame: object) -> None:
    """End as Ctrl-C does, by an exception, so that threads stop and partial files are removed."""
    raise SystemExit(128 + number)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or "Out of memory."


def _complain(kind: str, cause: object) -> None:
    print(f"{kind}: {inert(' '.join(str(cause).splitlines()))}", file=sys.stderr)
