"""The processor that Numba compiles for, and the portable ones whose code it can also run."""

from functools import cache

import numba
from llvmlite import binding

# The levels of the x86-64 ABI for which a wheel carries code, and what each asks of a processor.
_AVX2 = frozenset(
    ["cx16", "popcnt", "sse4.2", "avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"]
)
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}
PORTABLE_TARGETS = {"x86-64-v4": _AVX512, "x86-64-v3": _AVX2}


@cache
def _features() -> frozenset[str]:
    config = numba.config
    if config.CPU_NAME is not None:  # NUMBA_CPU_NAME overrides the host
        return PORTABLE_TARGETS.get(config.CPU_NAME, frozenset())
    try:
        features = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot tell on this platform
        return frozenset()
    names = (each[1:] for each in features.split(",") if each.startswith("+"))
    return frozenset(name for name in names if config.ENABLE_AVX or not name.startswith("avx"))


def has_avx512() -> bool:
    """Return whether the code that is being compiled may use AVX-512's 32 registers."""
    return _features() >= _AVX512


def has_pause() -> bool:
    """Return whether a thread can tell the processor that it is only waiting."""
    return "cx16" in _features()  # as every x86-64 since 2006 has


def has_vnni() -> bool:
    """Return whether this processor multiplies bytes in AVX-512's registers."""
    return has_avx512() and "avx512vnni" in _features()


def portable_targets() -> list[str]:
    """Return the portable targets that this processor can run, the fastest first."""
    return [name for name, needed in PORTABLE_TARGETS.items() if needed <= _features()]
