"""Unpacks the Python sources of engines' wheels: fetch_engine_sources.py FOLDER ENGINE-VERSION...

A wheel is mostly compiled code, so only the byte ranges that hold sources are read. pip finds and
reads it, with the user's index, certificates and proxy. That is not a public API: pip is pinned.
"""

import io
import shutil
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pip._internal.commands import create_command
from pip._internal.models.target_python import TargetPython

BLOCK = 1 << 20
# Nothing is installed, so one platform's wheels serve every machine.
PLATFORMS = [f"manylinux_2_{glibc}_x86_64" for glibc in range(17, 50)]


class RemoteFile(io.RawIOBase):
    """A URL as a seekable file, which fetches the blocks that are read."""

    def __init__(self, session: Any, url: str) -> None:
        self.session, self.url = session, url
        self.position = self.size = 0
        self.blocks: dict[int, bytes] = {}
        self.block(0)

    def block(self, index: int) -> bytes:
        if index not in self.blocks:
            span = f"bytes={index * BLOCK}-{(index + 1) * BLOCK - 1}"
            reply = self.session.get(
                self.url, headers={"Range": span, "Accept-Encoding": "identity"}
            )
            reply.raise_for_status()
            data = reply.content
            if reply.status_code == 206:
                self.size = int(reply.headers["Content-Range"].rpartition("/")[2])
                self.blocks[index] = data
            else:  # an index with no ranges sends it all
                self.size = len(data)
                self.blocks = {i // BLOCK: data[i : i + BLOCK] for i in range(0, len(data), BLOCK)}
        return self.blocks[index]

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position, self.size)[whence]
        return self.position

    def read(self, size: int = -1) -> bytes:
        end = self.size if size < 0 else min(self.size, self.position + size)
        parts = []
        while self.position < end:
            index, start = divmod(self.position, BLOCK)
            parts.append(self.block(index)[start : start + end - self.position])
            if not parts[-1]:
                raise OSError("the index sent less than was asked for")
            self.position += len(parts[-1])
        return b"".join(parts)


def unpack(wheel: RemoteFile, target: Path) -> None:
    part = target.with_name(target.name + ".part")
    shutil.rmtree(part, ignore_errors=True)
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(part, [name for name in archive.namelist() if name.endswith(".py")])
    part.rename(target)


def main(folder: Path, releases: list[str]) -> None:
    pip: Any = create_command("download")
    options, _ = pip.parse_args(["--only-binary=:all:", "--no-cache-dir"])
    python = TargetPython(platforms=PLATFORMS, py_version_info=(3, 12), abis=["cp312"])
    with pip._build_session(options) as session:
        finder = pip._build_package_finder(options, session, python)
        urls = {}
        for release in releases:
            engine, _, version = release.rpartition("-")
            found = [c for c in finder.find_all_candidates(engine) if str(c.version) == version]
            if not found:
                sys.exit(f"error: pip's index has no wheel of {engine} {version}")
            urls[release] = found[0].link.url_without_fragment

        def fetch(release: str) -> None:
            unpack(RemoteFile(session, urls[release]), folder / release)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fetch, releases))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
