"""What the benchmark scripts share: their arguments, and their way into the docs."""

import argparse
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from threadpoolctl import threadpool_info

from widemargin.compute.target import has_avx512

CORES = len(os.sched_getaffinity(0))


def run_suites(description: str, suites: Mapping[str, Callable[[Path], Iterable[str]]]) -> None:
    """Each suite takes the folder of data, and yields the lines of its table."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "suites", nargs="*", default=list(suites), help=f"any of {', '.join(suites)}"
    )
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument(
        "--write", type=Path, help="a folder of pages whose marked tables are replaced"
    )
    given = parser.parse_args()
    kernels = {pool.get("architecture") for pool in threadpool_info() if pool["user_api"] == "blas"}
    print(f"{CORES} cores; BLAS kernels: {', '.join(map(str, kernels))}")
    for name in given.suites:
        _publish(name, suites[name](given.data), given.write)


def _publish(name: str, lines: Iterable[str], folder: Path | None) -> None:
    """Print the lines as they come, then put them between <!-- name --> and <!-- end -->."""
    print(f"\n{name}\n", flush=True)
    table = ""
    for line in lines:
        print(line, flush=True)
        table += f"{line}\n"
    if not has_avx512():  # unlike the machine that the method describes
        table += "\n*Without AVX-512.*\n"
    pattern = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in folder.glob("*.md") if folder else ():
        if pattern.search(text := page.read_text()):
            page.write_text(pattern.sub(lambda found: found[1] + table + found[2], text))
