"""Imports an engine from its source, running only the definitions that are used.

A plain import of a request model pulls in torch and the engine's kernels. Here a module starts
empty, and a name's top-level statements run when it is first looked up. The heavy libraries are
replaced by placeholders, which serve as types and cannot be called.
"""

import __future__

import ast
import builtins
import importlib.machinery
import sys
from collections import defaultdict

HEAVY = {"PIL", "fastapi", "numpy", "openai_harmony", "torch", "transformers"}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


class SourceError(BaseException):
    """The source could not be followed. Not an Exception, which the engine might catch."""


class Placeholder(type):
    def __getattr__(cls, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return placeholder(f"{cls.__name__}.{name}")

    def __call__(cls, *_, **__):
        raise SourceError(f"{cls.__name__} was called, and is only a placeholder")


def placeholder(name):
    def schema(cls, *_):
        return {"type": "is-instance", "cls": cls}

    return Placeholder(name, (), {"__get_pydantic_core_schema__": classmethod(schema)})


def root_name(node):
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return [node.id] if isinstance(node, ast.Name) else []


def names_set_by(node):
    """The names that a top-level statement binds, or whose contents it changes.

    `Name.attribute = ...` is left out, since it may be meant for after the module's other classes.
    """
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [node.name]
        case ast.Import() | ast.ImportFrom():
            return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
        case ast.Expr(value=ast.Call(func=ast.Attribute())):
            return root_name(node.value)
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            return [name for child in node.orelse for name in names_set_by(child)]
        case ast.Name(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            return root_name(node)
        case ast.expr(ctx=ast.Load()) | ast.comprehension():
            return []
    return [name for child in ast.iter_child_nodes(node) for name in names_set_by(child)]


def drop_signatures(statement):
    """Their annotations would load half the engine."""
    if isinstance(statement, ast.ClassDef):
        for member in statement.body:
            drop_signatures(member)
    elif isinstance(statement, FUNCTIONS):
        statement.returns = None
        for node in ast.walk(statement.args):
            if isinstance(node, ast.arg):
                node.annotation = None


class Definitions(dict):
    """Stands as a module's builtins, which is where Python looks for a name that it lacks."""

    def __init__(self, module, path):
        super().__init__(__import__=__import__, __build_class__=builtins.__build_class__)
        self.module, self.path, self.flags = module, path, 0
        self.pending, self.stars, self.done, self.broken = defaultdict(list), [], set(), {}
        for statement in ast.parse(path.read_bytes() if path.exists() else "").body:
            if not isinstance(statement, ast.Import | ast.ImportFrom):
                self.add(statement)
            elif getattr(statement, "module", None) == "__future__":
                self.flags = __future__.annotations.compiler_flag
            elif statement.names[0].name == "*":
                self.stars.append("." * statement.level + (statement.module or ""))
            else:
                for alias in statement.names:
                    self.add(type(statement)(**vars(statement) | {"names": [alias]}))
        own = self.pending.pop("__getattr__", [])
        vars(module)["__builtins__"] = self
        self.run(own)
        self.own_getattr = vars(module).get("__getattr__")
        vars(module)["__getattr__"] = self.attribute

    def add(self, statement):
        for name in set(names_set_by(statement)):
            self.pending[name].append(statement)

    def run(self, statements):
        for statement in statements:
            if statement in self.done:
                continue
            self.done.add(statement)
            drop_signatures(statement)
            code = compile(ast.Module([statement], []), self.path, "exec", self.flags, True)
            try:
                exec(code, vars(self.module))
            except Exception as error:
                raise SourceError(f"{self.path.name}:{statement.lineno}: {error!r}") from error

    def define(self, name):
        if name in self.broken:
            raise self.broken[name]
        try:
            self.run(self.pending.pop(name, []))
        except SourceError as error:
            self.broken[name] = error
            raise
        return name in vars(self.module)

    def attribute(self, name):
        if self.define(name):
            return vars(self.module)[name]
        if not name.startswith("_"):
            for star in self.stars:
                source = importlib.import_module(star, self.module.__package__)
                if hasattr(source, name):
                    return getattr(source, name)
        if self.own_getattr and not name.startswith("__"):
            return self.own_getattr(name)
        raise AttributeError(f"{self.module.__name__} has no {name}")

    def __missing__(self, name):
        if name not in self.pending and name in vars(builtins):
            return vars(builtins)[name]
        try:
            return self.attribute(name)
        except AttributeError:
            raise KeyError(name) from None


class Importer:
    def __init__(self, folder, package):
        self.folder, self.package = folder, package

    def find_spec(self, name, *_):
        top, path = name.partition(".")[0], self.folder.joinpath(*name.split("."))
        if top in HEAVY:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        file = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
        if top == self.package and (path.is_dir() or file.exists()):
            return importlib.machinery.ModuleSpec(
                name, self, loader_state=file, is_package=path.is_dir()
            )
        return None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        if file := module.__spec__.loader_state:
            module.__file__ = str(file)
            Definitions(module, file)
        else:
            module.__getattr__ = lambda name: getattr(placeholder(module.__name__), name)


def install(folder, package):
    """One version to a process."""
    sys.meta_path.insert(0, Importer(folder, package))
