"""Find, identify and read a file of pretrained weights."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from geo.cnn.backbones.hub import FILE_NAME, download
from geo.cnn.cache import recall, remember
from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress, silent

Floats = NDArray[np.float32]
Shapes = dict[str, tuple[int, ...]]

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Weights:
    """A safetensors file. Tensors are read one at a time, when asked for."""

    path: Path
    shapes: Shapes

    @classmethod
    def open(cls, path: Path) -> Weights:
        try:
            with safe_open(path, "numpy") as file:
                names = file.keys()
                return cls(path, {name: tuple(file.get_slice(name).get_shape()) for name in names})
        except (SafetensorError, OSError) as error:
            raise GeoError(
                f"{path} is not a whole safetensors file ({error}). Download it again."
            ) from error

    def __getitem__(self, name: str) -> Floats:
        with safe_open(self.path, "numpy") as file:
            if file.get_slice(name).get_dtype() == "BF16":
                import ml_dtypes  # noqa: F401  # Teaches NumPy this type.
            return np.asarray(file.get_tensor(name), np.float32)

    def fingerprint(self) -> str:
        """The file's SHA-256, computed again only when the file has changed."""
        stat = self.path.stat()
        key = f"sha256 {self.path} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
        digest = recall(key)
        if digest is None:
            with self.path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            remember(key, digest)
        return digest


def find_weights(source: str, progress: Progress = silent) -> Weights:
    """The weights in a file or folder, else those of the Hugging Face model of that name."""
    path = Path(source).expanduser()
    if path.is_dir():
        path = _file_in(path)
    elif not path.is_file():
        if not _HUB_NAME.fullmatch(source):
            raise GeoError(
                f"{source} is neither a folder of weights nor a Hugging Face name such as "
                "facebook/dinov2-small."
            )
        path = download(source, progress)
    return Weights.open(path.absolute())


def _file_in(folder: Path) -> Path:
    if (folder / FILE_NAME).is_file():
        return folder / FILE_NAME
    files = list(folder.glob("[!.]*.safetensors"))
    if len(files) != 1:
        raise GeoError(
            f"{folder} should hold {FILE_NAME} or one other .safetensors file; it has {len(files)}."
        )
    return files[0]
