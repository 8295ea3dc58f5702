"""Runs the `ingot` command that is on the PATH."""

import os
import subprocess


def run_ingot(*arguments, status=0, hide_gpus=False, **options):
    if hide_gpus:
        options["env"] = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    command = ["ingot", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stderr
    return result


def ingot_error(*arguments, status=1):
    """The message of a command that must fail and print no result."""
    result = run_ingot(*arguments, status=status)
    assert result.stdout == ""
    assert "ingot: error: " in result.stderr
    return result.stderr
