"""What the processor is called, and how fast it can multiply."""

import platform
import subprocess
import tempfile
from pathlib import Path


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    for line in info.read_text().splitlines() if info.exists() else []:
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def peak_gflops(threads: int) -> float:
    """Of multiply-adds on the widest vectors."""
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_name("peak.cpp"), Path(folder) / "peak"
        flags = ["-O2", "-std=c++20", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run(["c++", *flags, source, "-o", program], check=True)
        return float(subprocess.check_output([program, str(threads)]))
