"""A pretrained net's outputs, kept so that another split or model need not run it again."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from geo.features.arrays import Bytes
from geo.workspace.files import cache_of, write_whole

MAX_BYTES = 3_000_000_000

_RECENT = 128


class Memo:
    """Keeps outputs by their views' pixels: the latest in memory, and, given a workspace, all in
    its cache until that holds `MAX_BYTES` of them."""

    def __init__(self, workspace: Path | None) -> None:
        self._recent: dict[str, Any] = {}
        self._lock = Lock()
        self._folder = workspace and cache_of(workspace) / "outputs"
        files = self._folder.glob("[!.]*.npy") if self._folder else ()
        self._room = MAX_BYTES - sum(file.stat().st_size for file in files)

    def outputs(
        self, net: str, images: Sequence[Bytes], run: Callable[[list[Bytes]], list[Any]]
    ) -> list[Any]:
        """What `run` gives for each image. `net` names everything else that this depends on."""
        names = [_file_name(net, image) for image in images]
        found = {name: self._recall(name) for name in names}
        missing = {n: image for n, image in zip(names, images, strict=True) if found[n] is None}
        for name, output in zip(missing, run(list(missing.values())), strict=True):
            found[name] = output
            self._keep(name, output)
        return [found[name] for name in names]

    def _recall(self, name: str) -> Any:
        if self._folder and (self._folder / name).exists():
            return np.load(self._folder / name)
        return self._recent.get(name)

    def _keep(self, name: str, output: Any) -> None:
        with self._lock:
            self._recent[name] = output
            if len(self._recent) > _RECENT:
                del self._recent[next(iter(self._recent))]
            self._room -= output.nbytes
        if self._folder and self._room > 0:
            write_whole(self._folder / name, partial(np.save, arr=output))


def _file_name(net: str, image: Bytes) -> str:
    digest = hashlib.sha256(f"{net} {image.shape}".encode())
    digest.update(np.ascontiguousarray(image).data)
    return f"{digest.hexdigest()[:32]}.npy"
