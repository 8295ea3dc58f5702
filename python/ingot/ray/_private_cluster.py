"""Settings under which Ray starts a cluster that keeps to this machine."""

import os
import secrets
import site
from pathlib import Path


def private_environment(home: Path) -> dict[str, str]:
    """What must be in the environment before Ray is imported. `home` is an empty folder.

    Even with its statistics off, Ray asks the clouds' metadata services where it runs, unless the
    home folder holds a cluster's configuration. So its processes get a home that does.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"),
        "RAY_USAGE_STATS_ENABLED": "0",
        # Despite its name, this binds all of Ray's own ports to loopback on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Whoever can call Ray can run code, and other users share the loopback.
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
