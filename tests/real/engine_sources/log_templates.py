"""The lines that an engine's logger calls can write, with a HOLE for each value that is not known.

A message is followed through f-strings, %-formats, conditionals, local variables and functions of
the same file. The few objects that are printed whole are spelled out from their classes.
"""

import ast
import functools
import importlib.util
import itertools
import re
from pathlib import Path

from lazy_source import FUNCTIONS
from names import launch_arguments
from release import fields_of, functions_in, parsed

HOLE = "\0"
LEVELS = "info|warn|warning|error|exception|critical"
# logger.info, logger.warning_once, log_info_on_rank0...
LOGS = re.compile(rf"(\w+\.)*(_?logger|logging)\.({LEVELS})(_once)?")
LOGS_THROUGH = re.compile(rf"log_({LEVELS})_on_rank0")
CONVERSION = re.compile(r"(%%|%[-+ #0-9.]*[a-zA-Z])")
MOST_WORDINGS, DEEPEST = 64, 8
# Lines that print an object, and so have words that their own file lacks.
DUMPS = {
    "vllm": ["LLM engine (v", "non-default args"],
    "sglang": ['"server_args=', "{server_args="],
}


def joined(parts):
    """Every way to take one wording of each part."""
    return ["".join(p) for p in itertools.islice(itertools.product(*parts), MOST_WORDINGS)]


class Objects:
    """How the engine's configuration prints, by the expression that a message names it with."""

    def __init__(self, release):
        self.release = release
        self.wordings = functools.cache(self.wordings)

    def wordings(self, expression):
        match self.release.engine, expression:
            case "vllm", "vllm_config":
                return self.printed("VllmConfig", "__str__")
            case "vllm", "self.speculative_config":
                return ["None", *self.printed("SpeculativeConfig", "__repr__")]
            case "vllm", "self.compilation_config":
                return [self.as_dict(self.config("CompilationConfig"))]
            case "vllm", _ if "non_default_args" in expression:
                drafting = self.as_dict(self.config("SpeculativeConfig"))
                flags = dict.fromkeys(launch_arguments(self.release), HOLE)
                return [self.as_dict(flags | {"speculative_config": drafting})]
            case "sglang", "server_args":
                flags = ", ".join(f"{name}={HOLE}" for name in launch_arguments(self.release))
                return [f"ServerArgs({flags})"]
            case "sglang", _ if re.search(r"resolved_dict\(|_server_args_for_logging", expression):
                return [self.as_dict(dict.fromkeys(launch_arguments(self.release), HOLE))]
        return None

    def printed(self, name, method):
        path, owner = self.release.definition(name, "config/")
        code = next(node for node in functions_in(owner) if node.name == method)
        return Scope(self, path, code).returned(0)

    def config(self, name):
        path, owner = self.release.definition(name, "config/")
        classes = (node for node in parsed(path).body if isinstance(node, ast.ClassDef))
        enums = {n.name for n in classes if any("Enum" in ast.unparse(base) for base in n.bases)}
        values = {}
        for key, field in fields_of(owner).items():
            kind = ast.unparse(field.annotation).removesuffix(" | None")
            values[key] = f"<{kind}.{HOLE}: {HOLE}>" if kind in enums else HOLE
        return values

    @staticmethod
    def as_dict(values):
        return "{" + ", ".join(f"'{key}': {value}" for key, value in values.items()) + "}"


class Scope:
    """A function, in which expressions are turned into their wordings."""

    def __init__(self, objects, path, function):
        self.objects, self.path, self.function = objects, path, function
        self.nodes = list(ast.walk(function))

    def returned(self, depth):
        values = (n.value for n in self.nodes if isinstance(n, ast.Return) and n.value)
        return [text for value in values for text in self.text(value, depth)] or [HOLE]

    def text(self, node, depth=0):
        if depth > DEEPEST:
            return [HOLE]
        inner = functools.partial(self.text, depth=depth + 1)
        match node:
            case ast.Constant(value=str()):
                return [node.value]
            case ast.JoinedStr():
                return joined(self.text(part, depth) for part in node.values)
            case ast.FormattedValue():
                texts = self.text(node.value, depth)
                quoted = node.conversion == ord("r") and not self.whole(node.value)
                return [HOLE] if quoted else texts
            case ast.IfExp():
                return inner(node.body) + inner(node.orelse)
            case ast.BinOp(op=ast.Add()):
                return joined([inner(node.left), inner(node.right)])
            case ast.BinOp(op=ast.Mod()):
                return self.formatted(node.left, getattr(node.right, "elts", [node.right]), depth)
        if known := self.whole(node):
            return known
        match node:
            case ast.Name():
                return self.variable(node, depth + 1)
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
                for code in [*self.nodes, *functions_in(parsed(self.path))]:
                    if isinstance(code, FUNCTIONS) and code.name == name:
                        return Scope(self.objects, self.path, code).returned(depth + 3)
        return [HOLE]

    def whole(self, node):
        return self.objects.wordings(ast.unparse(node))

    def variable(self, name, depth):
        """Any earlier assignment, alone or with one of the additions that follow it."""
        found, start = [], [HOLE]
        writes = [n for n in self.nodes if isinstance(n, ast.Assign | ast.AugAssign)]
        for node in sorted(writes, key=lambda n: n.lineno):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if node.end_lineno < name.lineno and getattr(target, "id", None) == name.id:
                texts = self.text(node.value, depth)
                if isinstance(node, ast.Assign):
                    start = texts
                else:
                    texts = joined([start, texts])
                found = texts + found
        return list(dict.fromkeys(found))[:MOST_WORDINGS] or [HOLE]

    def formatted(self, message, arguments, depth=0):
        found = []
        for text in self.text(message, depth):
            values, parts = iter(arguments), []
            for index, part in enumerate(CONVERSION.split(text) if arguments else [text]):
                if index % 2 == 0 or part == "%%":
                    parts.append([part.replace("%%", "%")])
                else:
                    value = next(values, None)
                    spelled = value is not None and (part == "%s" or self.whole(value))
                    parts.append(self.text(value, depth + 1) if spelled else [HOLE])
            found += joined(parts)
        return found

    def messages(self):
        for call in self.nodes:
            if isinstance(call, ast.Call) and call.args:
                name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
                if LOGS_THROUGH.fullmatch(name):
                    yield call, self.formatted(call.args[-1], [])
                elif re.match(LEVELS, name) and LOGS.fullmatch(ast.unparse(call.func)):
                    yield call, self.formatted(call.args[0], call.args[1:])


class Log:
    def __init__(self, release):
        self.release, self.objects = release, Objects(release)
        self.lines_of = functools.cache(self.lines_of)
        # Both engines serve through uvicorn, whose lines are in their logs.
        uvicorn = Path(importlib.util.find_spec("uvicorn").origin).parent
        texts = release.texts | {path: path.read_bytes() for path in uvicorn.rglob("*.py")}
        self.texts = {path: data for path, data in texts.items() if b"logg" in data}
        self.dumps = [path for mark in DUMPS[release.engine] for path in release.files_with(mark)]

    def lines_of(self, path):
        return [
            (f"{path.parent.name}/{path.name}:{call.lineno}", re.sub(f"{HOLE}+", HOLE, line))
            for function in functions_in(parsed(path))
            for call, texts in Scope(self.objects, path, function).messages()
            for text in texts
            for line in text.splitlines()
        ]

    def lines(self, words):
        """Each (place, line) that may hold the words. Parsing every file would take a minute."""
        wanted = sorted((word.encode() for word in words), key=len, reverse=True)
        paths = [path for path, data in self.texts.items() if all(w in data for w in wanted)]
        for path in self.dumps + sorted(paths, key=lambda path: len(self.texts[path])):
            yield from self.lines_of(path)
