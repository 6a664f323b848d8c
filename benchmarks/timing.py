"""What the benchmarks share: thread pinning, timing in turns, and tables. Import it before NumPy."""

import os
import platform
import statistics
import sys
import time
import tracemalloc
from pathlib import Path

# BLAS reads its thread count when it is loaded, so `--threads N` is taken here.
THREADS = int(sys.argv[sys.argv.index("--threads") + 1]) if "--threads" in sys.argv else 1
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = str(THREADS)

# `--avx2` holds both libraries to the instructions that most laptops have.
AVX2 = "--avx2" in sys.argv
if AVX2:
    os.environ.update(
        OPENBLAS_CORETYPE="Haswell",
        NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR",
        ATEN_CPU_CAPABILITY="avx2",
        ONEDNN_MAX_CPU_ISA="AVX2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
    )

SIZES = [(25, 1, 65, 100), (50, 16, 32, 64), (50, 50, 128, 128), (100, 64, 256, 512), (1000, 8, 16, 32)]


def in_turns(*contenders, rounds=21, seconds=0.04):
    """Each contender's seconds per call: the median over rounds in which all take a turn.

    Taking turns gives a drifting machine's fast and slow moments to all alike. As the drift can be twofold,
    each time is first taken as a share of its own round, and the shares are scaled to the median round.
    """
    times = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, taken in zip(contenders, times):
            if THREADS > 1:
                time.sleep(0.2)  # let the last contender's threads stop spinning
            contender()
            calls, start = 0, time.perf_counter()
            while not calls or time.perf_counter() - start < seconds:
                contender()
                calls += 1
            taken.append((time.perf_counter() - start) / calls)
    totals = [sum(one_round) for one_round in zip(*times)]
    shares = [statistics.median(t / total for t, total in zip(taken, totals)) for taken in times]
    return [share * statistics.median(totals) for share in shares]


def peak_bytes(once):
    tracemalloc.start()
    once()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def print_machine(*libraries):
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    processor = names[0].split(": ")[1] if names else platform.processor()
    versions = ", ".join(f"{library.__name__} {library.__version__}" for library in libraries)
    held = ", held to AVX2" if AVX2 else ""
    print(f"{processor}; {THREADS} thread(s){held}; Python {platform.python_version()}, {versions}\n")


def print_row(*cells, header=False):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if header:
        print("|---" * len(cells) + "|")
