"""What happens around a compilation of ours, through Numba's public events."""

import gc
import logging
from typing import Any

from numba.core import event

COMPILING = "Compiling. The result is kept for later runs."


class CompileListener(event.Listener):
    """Logs the first compilation, which would look like a slow fit, and pauses the collector."""

    def __init__(self) -> None:
        self._logged, self._depth, self._was_collecting = False, 0, False

    def on_start(self, happening: Any) -> None:
        """Pause the garbage collector, which would spend its time on Numba's many objects."""
        if not _is_ours(happening):
            return
        self._depth += 1
        if self._depth == 1:
            self._was_collecting = gc.isenabled()
            gc.disable()
        if not self._logged:
            self._logged = True
            logging.getLogger("widemargin").info(COMPILING)

    def on_end(self, happening: Any) -> None:
        """Put the collector back as it was, once the outermost compilation ends."""
        if not _is_ours(happening):
            return
        self._depth -= 1
        if self._depth == 0 and self._was_collecting:
            gc.enable()


def _is_ours(happening: Any) -> bool:
    return str(happening.data["dispatcher"].py_func.__module__).startswith("widemargin.")
