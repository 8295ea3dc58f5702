"""Shows whether two builds of Ingot make the same plans and the same GPU machine code.

    python scripts/compare_builds.py OLD/ingot NEW/ingot model.onnx...

A change that only moves or renames code must show no difference. It needs NVRTC, but no GPU.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

TARGETS = {"cpu": [], "cuda": ["--arch", "sm_90", "--precision", "fp16"]}
# The offset and the size of a kernel's instructions, as readelf lists them.
CODE_SECTION = re.compile(r"\] \.text\.\S+ +PROGBITS +\S+ (\S+) (\S+)")


def machine_code(cache: Path) -> list[bytes]:
    kernels = []
    for entry in (path for path in (cache / "kernels").rglob("*") if path.is_file()):
        content = entry.read_bytes()
        cubin = content[content.index(b"\x7fELF") :]
        (cache / "cubin").write_bytes(cubin)
        sections = subprocess.run(
            ["readelf", "-SW", cache / "cubin"], check=True, capture_output=True, text=True
        )
        for offset, size in CODE_SECTION.findall(sections.stdout):
            kernels.append(cubin[int(offset, 16) :][: int(size, 16)])
    return sorted(kernels)


def build(ingot: str, model: str, device: str) -> tuple[list[dict[str, Any]], list[bytes]]:
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"INGOT_CACHE_DIR": folder}
        engine = Path(folder, "model.engine")
        command = [ingot, "build", model, "-o", str(engine), "-O0", "--device", device]
        subprocess.run(command + TARGETS[device], env=environment, check=True, capture_output=True)
        description = subprocess.check_output([ingot, "inspect", engine, "--json"])
        return json.loads(description)["steps"], machine_code(Path(folder))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old")
    parser.add_argument("new")
    parser.add_argument("models", nargs="+")
    args = parser.parse_args()
    differs = False
    for model in args.models:
        for device in TARGETS:
            old_steps, old_code = build(args.old, model, device)
            new_steps, new_code = build(args.new, model, device)
            changes = {
                f"{key}: {old[key]} became {new[key]}"
                for old, new in zip(old_steps, new_steps, strict=False)
                for key in old
                if old[key] != new[key]
            }
            if len(old_steps) != len(new_steps):
                changes = {f"{len(old_steps)} steps became {len(new_steps)}"}
            if old_code != new_code:
                changes.add("the machine code differs")
            print(f"{model} on {device}: {len(new_steps)} steps, {len(new_code)} kernels")
            for change in sorted(changes):
                print(f"  {change}")
            differs = differs or bool(changes)
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
