"""Runs a script in which `import tensorrt` gives Ingot's."""

import argparse
import os
import runpy
import sys

import ingot.tensorrt


def main() -> None:
    parser = argparse.ArgumentParser("python -m ingot.tensorrt", description=__doc__)
    parser.add_argument("--api", choices=["8", "10"], help="the version of TensorRT to pose as")
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    options = parser.parse_args()
    if not os.path.exists(options.script):
        parser.error(f"there is no file called {options.script!r}")
    if options.api:
        os.environ["INGOT_TENSORRT_API"] = options.api
        ingot.tensorrt.__version__ = ingot.tensorrt._members.version()
    sys.modules["tensorrt"] = ingot.tensorrt
    sys.argv = [options.script, *options.arguments]
    sys.path[0] = os.path.dirname(os.path.abspath(options.script))
    runpy.run_path(options.script, run_name="__main__")


main()
