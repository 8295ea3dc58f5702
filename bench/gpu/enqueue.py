"""What a run on a GPU costs the host, from C++, and how well contexts overlap. It needs nvcc."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import ingot

from bench.harness import common
from bench.models import zoo

TARGET_US = 10
ADDRESSES = ["fixed", "four sets", "always new"]


def compile_program(folder: Path) -> Path:
    """Links it against the library that `import ingot` loaded."""
    mapped = Path("/proc/self/maps").read_text().splitlines()
    library = Path(next(line.split(maxsplit=5)[5] for line in mapped if "/libingot.so" in line))
    source, program = Path(__file__).resolve().with_suffix(".cpp"), folder / "enqueue"
    flags = ["-O2", "-std=c++20", f"-I{source.parents[2] / 'include'}"]
    linking = [f"-L{library.parent}", "-lingot", "-Xlinker", f"-rpath={library.parent}"]
    subprocess.run(["nvcc", *flags, source, *linking, "-o", program], check=True)
    return program


def measure(program: Path, model: Path, name: str) -> dict[str, float]:
    shapes = {key: array.shape for key, array in zoo.sample_inputs(name).items()}
    engine = program.with_name(f"{name}.engine")
    ingot.build(model, "cuda", "fp16", shapes).save(engine)
    return dict(json.loads(subprocess.check_output([program, engine])))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=zoo.ZOO, default=["resnet50", "bert_base"])
    common.add_zoo_option(parser)
    args = parser.parse_args()
    with common.private_cache(), tempfile.TemporaryDirectory() as folder:
        program = compile_program(Path(folder))
        found = {name: measure(program, zoo.export(args.zoo, name), name) for name in args.models}
    header = ["Model", *(f"Addresses {kind}, µs" for kind in ADDRESSES), "Four contexts vs one"]
    rows = [
        [name, *(f"{figures[kind]:.1f}" for kind in ADDRESSES), f"{figures['gain']:.2f}x"]
        for name, figures in found.items()
    ]
    print("FP16 at batch 1. Medians of set_inputs, set_outputs and enqueue together.\n")
    print(common.markdown_table(header, rows), end="\n\n")
    worst = max(figures[kind] for figures in found.values() for kind in ADDRESSES)
    print(
        f"- Worst: {worst:.1f} µs; target {TARGET_US} {'met' if worst < TARGET_US else 'NOT MET'}"
    )
    return 0 if worst < TARGET_US else 1


if __name__ == "__main__":
    sys.exit(main())
