"""A pretrained net's outputs, kept on disk so that several splits need not run it again."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from geo.features.arrays import Bytes
from geo.workspace.files import cache_of, write_whole

MAX_BYTES = 3_000_000_000


class Memo:
    """Keeps outputs by their views' pixels until the folder holds `MAX_BYTES`, then no more."""

    def __init__(self, workspace: Path) -> None:
        self._folder = cache_of(workspace) / "outputs"
        self._room = MAX_BYTES - sum(file.stat().st_size for file in self._folder.glob("[!.]*.npy"))

    def outputs(
        self, net: str, images: Sequence[Bytes], run: Callable[[list[Bytes]], list[Any]]
    ) -> list[Any]:
        """What `run` gives for each image. `net` names everything else that this depends on."""
        paths = [self._path(net, image) for image in images]
        found = {path: np.load(path) for path in paths if path.exists()}
        missing = {path: im for path, im in zip(paths, images, strict=True) if path not in found}
        for path, output in zip(missing, run(list(missing.values())), strict=True):
            found[path] = output
            self._room -= output.nbytes
            if self._room > 0:
                write_whole(path, partial(np.save, arr=output))
        return [found[path] for path in paths]

    def _path(self, net: str, image: Bytes) -> Path:
        digest = hashlib.sha256(f"{net} {image.shape}".encode())
        digest.update(np.ascontiguousarray(image).data)
        return self._folder / f"{digest.hexdigest()[:32]}.npy"
