"""One version of an engine: where its source is, and ways to search it."""

import ast
import functools
import importlib
import os
import re
from pathlib import Path

from lazy_source import FUNCTIONS, SourceError

VERSIONS = Path(__file__).resolve().parents[3] / "scripts/engine-versions.txt"
# SGLang's other folders hold a diffusion server, with arguments and logs of its own.
SERVER_FOLDER = {"vllm": "vllm", "sglang": "sglang/srt"}


def listed_versions(engine, everything):
    rows = [line.partition("#")[0].split() for line in VERSIONS.read_text().splitlines()]
    return [row[1] for row in rows if row[:1] == [engine] and (everything or "ci" in row[2:])]


def sources_folder():
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("QUANTGATE_CACHE") or home / "quantgate") / "engine-sources"


@functools.cache
def parsed(path):
    return ast.parse(path.read_bytes())


def functions_in(tree):
    """Functions and methods, but not those inside them."""
    for node in tree.body:
        if isinstance(node, FUNCTIONS):
            yield node
        elif isinstance(node, ast.ClassDef | ast.If | ast.Try):
            yield from functions_in(node)


def fields_of(definition):
    """A class's annotated attributes, by name."""
    return {
        node.target.id: node
        for node in definition.body
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
    }


def strings_in(tree):
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


class Release:
    def __init__(self, engine, version):
        self.engine, self.version = engine, version
        self.folder = sources_folder() / f"{engine}-{version}"
        self.server = self.folder / SERVER_FOLDER[engine]

    @functools.cached_property
    def texts(self):
        return {path: path.read_bytes() for path in sorted(self.server.rglob("*.py"))}

    def files_with(self, text, under=""):
        """`under` is the start of a path in the server's folder."""
        start, wanted = f"{self.server}/{under}", text.encode()
        return [p for p, data in self.texts.items() if str(p).startswith(start) and wanted in data]

    def classes(self, name, under=""):
        """Each (path, definition) of that name."""
        opening = re.compile(rb"\nclass %s\b" % name.encode())
        return [
            (path, node)
            for path in self.files_with(f"\nclass {name}", under)
            if opening.search(self.texts[path])
            for node in parsed(path).body
            if isinstance(node, ast.ClassDef) and node.name == name
        ]

    def definition(self, name, under=""):
        """Searched for, since engines move their files from one release to the next."""
        found = self.classes(name, under)
        if len(found) != 1:
            raise SourceError(f"{len(found)} classes are named {name} in {self.server / under}")
        return found[0]

    def functions(self, name, under=""):
        paths = self.files_with(f"def {name}(", under)
        return [node for p in paths for node in functions_in(parsed(p)) if node.name == name]

    def module(self, path):
        parts = path.relative_to(self.folder).with_suffix("").parts
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))

    def load(self, name, under=""):
        return getattr(self.module(self.definition(name, under)[0]), name)
