"""Makes the tarball and the wheel of an installed program: bundle.py STAGED TOOLCHAIN OUT"""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

GLIBC = (2, 28)
TAG = f"py3-none-manylinux_{GLIBC[0]}_{GLIBC[1]}_x86_64"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def libraries_of(program: Path, toolchain: Path) -> set[Path]:
    """Those of the toolchain, at any depth. glibc and cuBLAS are the user's."""
    found: set[Path] = set()
    pending = [program]
    while pending:
        for name in output_of(toolchain / "bin/patchelf", "--print-needed", pending.pop()).split():
            library = toolchain / "lib" / name
            if library.exists() and library not in found:
                found.add(library)
                pending.append(library)
    return found


def copy_licences(libraries: set[Path], toolchain: Path, folder: Path) -> None:
    files = {str(library.relative_to(toolchain)) for library in libraries}
    headers = {"cli11", "eigen", "libboost-headers", "nlohmann_json"}
    lines = []
    for path in sorted(toolchain.glob("conda-meta/*.json")):
        package = json.loads(path.read_text())
        if package["name"] in headers or files.intersection(package["files"]):
            lines.append(f"{package['name']} {package['version']}: {package['license']}\n")
            texts = Path(package["link"]["source"]) / "info/licenses"
            if texts.exists():
                shutil.copytree(texts, folder / package["name"])
    shutil.copytree(toolchain / "share/licenses", folder / "gcc")  # its packages install theirs
    (folder / "README").write_text(
        "quantgate comes with conda-forge's builds of:\n" + "".join(lines)
    )


def refuse_a_newer_glibc(binary: Path, toolchain: Path) -> None:
    readelf = toolchain / "bin/x86_64-conda-linux-gnu-readelf"
    for major, minor in re.findall(r"GLIBC_(\d+)\.(\d+)", output_of(readelf, "-V", binary)):
        if (int(major), int(minor)) > GLIBC:
            sys.exit(f"error: {binary.name} needs glibc {major}.{minor}; pin an older build of it")


def make_relocatable(staged: Path, toolchain: Path) -> None:
    programs = list((staged / "bin").iterdir())
    libraries = set().union(*(libraries_of(program, toolchain) for program in programs))
    folder = staged / "lib/quantgate"
    folder.mkdir(parents=True)
    # OpenSSL and Kerberos would read settings and plug-ins from the toolchain's path.
    prefix = bytes(toolchain)
    nowhere = b"/dev/null".ljust(len(prefix), b"/")
    for library in libraries:
        copy = folder / library.name
        copy.write_bytes(library.read_bytes().replace(prefix, nowhere))
        output_of(toolchain / "bin/x86_64-conda-linux-gnu-strip", "--strip-unneeded", copy)
    for binary in [*programs, *folder.iterdir()]:
        refuse_a_newer_glibc(binary, toolchain)
        # RPATH, unlike RUNPATH, outranks the LD_LIBRARY_PATH of an engine's container.
        path = "$ORIGIN/../lib/quantgate" if binary in programs else "$ORIGIN"
        output_of(toolchain / "bin/patchelf", "--force-rpath", "--set-rpath", path, binary)
    copy_licences(libraries, toolchain, staged / "share/doc/quantgate/licences")


def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    return entry


def write_wheel(staged: Path, version: str, path: Path) -> None:
    files = {f"quantgate/{f.relative_to(staged)}": f for f in staged.rglob("*") if f.is_file()}
    files["quantgate/__main__.py"] = Path(__file__).with_name("launcher.py")
    info = f"quantgate-{version}.dist-info"
    contents = {name: file.read_bytes() for name, file in sorted(files.items())}
    texts = {
        "quantgate/__init__.py": "",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: quantgate\nVersion: {version}\n"
        "Summary: Finds and names silent faults in quantized LLM stacks\nRequires-Python: >=3.9\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nGenerator: quantgate\nRoot-Is-Purelib: false\n"
        f"Tag: {TAG}\n",
        f"{info}/entry_points.txt": "[console_scripts]\nquantgate = quantgate.__main__:main\n",
    }
    contents |= {name: text.encode() for name, text in texts.items()}
    record = ""
    for name, content in contents.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
        record += f"{name},sha256={digest.decode()},{len(content)}\n"
    contents[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in contents.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (files[name].stat().st_mode if name in files else 0o100644) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def main() -> None:
    staged, toolchain, out = map(Path, sys.argv[1:])
    make_relocatable(staged, toolchain)
    version = output_of(staged / "bin/quantgate", "--version").split()[1]
    name = f"quantgate-{version}-linux-x86_64"
    with tarfile.open(out / f"{name}.tar.gz", "w:gz", compresslevel=6) as tarball:
        tarball.add(staged, name, filter=owned_by_root)
    write_wheel(staged, version, out / f"quantgate-{version}-{TAG}.whl")


if __name__ == "__main__":
    main()
