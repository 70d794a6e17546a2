"""Fetching GTSRB's official archives."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import httpx
import tenacity

from geo.imagery.errors import GeoError
from geo.imagery.progress import Progress, silent

OFFICIAL_URL = "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/"
ARCHIVE_MD5 = {
    "GTSRB_Final_Training_Images.zip": "f33fd80ac59bff73c82d25ab499e03a3",
    "GTSRB_Final_Test_Images.zip": "c7e4e6327067d32654124b0fe9e82185",
    "GTSRB_Final_Test_GT.zip": "fe31e9c9270bbcd7b84b7f21a9d9d9e5",
}
MAX_ARCHIVE_BYTES = 2**30
_ATTEMPTS = 4


def download_archives(
    folder: Path,
    base_url: str,
    archives: Mapping[str, str] = ARCHIVE_MD5,
    progress: Progress = silent,
) -> list[Path]:
    """Fetch what `folder` lacks. A file gets its name only once its checksum is right."""
    folder.mkdir(parents=True, exist_ok=True)
    # Byte ranges of a compressed transfer could not be joined.
    headers = {"Accept-Encoding": "identity"}
    with httpx.Client(follow_redirects=True, timeout=60, headers=headers) as client:
        for name, md5 in archives.items():
            path = folder / name
            if not path.exists():
                _fetch(client, f"{base_url.rstrip('/')}/{name}", path, md5, progress)
            elif _md5(path) != md5:
                raise GeoError(f"{path} is not the official archive. Move it away and run again.")
    return [folder / name for name in archives]


def _fetch(client: httpx.Client, url: str, path: Path, md5: str, progress: Progress) -> None:
    part = path.with_name(f"{path.name}.part")
    retrying = tenacity.Retrying(
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        retry=tenacity.retry_if_exception_type(httpx.HTTPError),
        reraise=True,
    )
    try:
        retrying(_append_rest, client, url, part, progress)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise GeoError(f"Could not fetch {url}: {error}. Run again to resume.") from None
    if _md5(part) != md5:
        part.unlink()
        raise GeoError(f"{url} arrived with a wrong checksum and was discarded. Run again.")
    part.replace(path)


def _append_rest(client: httpx.Client, url: str, part: Path, progress: Progress) -> None:
    size = part.stat().st_size if part.exists() else 0
    with client.stream("GET", url, headers={"Range": f"bytes={size}-"} if size else {}) as reply:
        if size and reply.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is left to fetch.
        if not reply.is_success:
            raise GeoError(f"{url} answered {reply.status_code} {reply.reason_phrase}.")
        if reply.status_code != httpx.codes.PARTIAL_CONTENT:
            size = 0
        total = size + int(reply.headers.get("Content-Length", 0))
        with part.open("ab" if size else "wb") as file:
            for chunk in reply.iter_bytes():
                size += file.write(chunk)
                if max(size, total) > MAX_ARCHIVE_BYTES:
                    part.unlink()
                    raise GeoError(f"{url} is far larger than any of GTSRB's archives.")
                progress(f"Fetching {part.stem} (kB)", size // 1000, max(size, total) // 1000)


def _md5(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
