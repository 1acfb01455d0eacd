"""Imports the package from the text that came down stdin. quantgate runs this with python -c."""

import importlib
import importlib.machinery
import importlib.util
import linecache
import sys
from types import ModuleType

PACKAGE = "quantgate_adapters"


class TextImporter:
    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"{PACKAGE}.{name}": text for name, text in sources.items()}
        self.sources[PACKAGE] = sources["__init__"]

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self.sources:
            return None
        return importlib.util.spec_from_loader(name, self, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = self.sources[module.__name__]
        path = module.__name__.replace(".", "/") + ".py"
        # Tracebacks and Triton's compiler both look the text up there.
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        exec(compile(source, path, "exec"), module.__dict__)


if __name__ == "__main__":
    # A container's working folder may hold a checkout named vllm, which is not what is installed.
    sys.path = [entry for entry in sys.path if entry]
    sys.meta_path.insert(0, TextImporter(globals()["SOURCES"]))
    importlib.import_module(f"{PACKAGE}.{sys.argv[1]}").serve(*sys.argv[2:])
