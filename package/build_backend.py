"""Lets pip and uv build the wheel from a checkout or a git URL."""

import os
import shutil
import subprocess
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    environment = {**os.environ, "PRESET": "release"}
    subprocess.run(["scripts/package", "--portable"], check=True, env=environment)
    (wheel,) = Path("build/release/packages").glob("*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name
