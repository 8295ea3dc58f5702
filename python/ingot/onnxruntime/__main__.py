"""Runs a script with Ingot's stand-ins in place of ONNX Runtime's session and I/O binding."""

import argparse
import importlib.util
import runpy
import sys
from pathlib import Path

from .._io_binding import IOBinding
from .._session import InferenceSession


def main() -> None:
    parser = argparse.ArgumentParser("python -m ingot.onnxruntime", description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the script's own")
    # argparse would drop a "--" from the script's arguments.
    script = parser.parse_args(sys.argv[1:2]).script
    if not script.is_file():
        parser.error(f'there is no file "{script}"')
    if not importlib.util.find_spec("onnxruntime"):
        parser.error("the script's other calls need the package onnxruntime")
    import onnxruntime

    onnxruntime.InferenceSession = InferenceSession
    onnxruntime.IOBinding = IOBinding
    sys.argv = sys.argv[1:]
    sys.path[0] = str(script.resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
