"""The child process in which TensorFlow's converter runs, and from which its memory is freed."""

import os
import subprocess
import sys
from collections.abc import Sequence

from geo.imagery.errors import GeoError

_ENVIRONMENT = {
    "KERAS_BACKEND": "tensorflow",
    "CUDA_VISIBLE_DEVICES": "-1",
    # The converter copies the weights many times. This makes glibc return each copy when freed.
    "MALLOC_MMAP_THRESHOLD_": "262144",
}


def run_converter(module: str, arguments: Sequence[object], what: str) -> None:
    """Run a module as a program, on TensorFlow and the CPU. `what` names the job in an error."""
    child = subprocess.run(
        [sys.executable, "-P", "-m", module, *map(str, arguments)],
        env=os.environ | _ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if child.returncode:
        reason = child.stderr.strip().rpartition("\n")[2]
        if child.returncode < 0:
            reason = "the converter was killed, perhaps for lack of memory"
        raise GeoError(f"Could not {what}: {reason}")
