"""Writes docs/api.md from the Python docstrings and from the comments of the public headers."""

import ast
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "api.md"
PACKAGE = ROOT / "python" / "ingot"
PYTHON_MODULES = {
    "ingot.plugin": "plugin.py",
    "ingot.backend": "backend.py",
    "ingot.onnxruntime": "onnxruntime/__init__.py",
}
INTRODUCTION = """\
# API reference

This page lists the public [Python](#python) and [C++](#c) interfaces. `scripts/api_reference.py`
writes it from the docstrings and the headers, so change those and not this page.
[usage.md](usage.md) is the place to start. The interface for plugins in C++ is in
[plugins.md](plugins.md#a-plugin-in-c).
"""
Definition = ast.FunctionDef | ast.ClassDef


def signature(function: ast.FunctionDef) -> str:
    if any(ast.unparse(decorator).endswith("property") for decorator in function.decorator_list):
        return function.name
    arguments = function.args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{function.name}({ast.unparse(arguments).removeprefix('self').lstrip(', /')})"


def is_documented(member: ast.FunctionDef) -> bool:
    is_overload = any(ast.unparse(decorator) == "overload" for decorator in member.decorator_list)
    is_public = member.name == "__call__" or not member.name.startswith("_")
    return is_public and not is_overload


def description(definition: Definition) -> str:
    """The docstring, with its section of arguments as a list."""
    text = (ast.get_docstring(definition) or "").replace("Args:\n", "")
    text = re.sub(r"^    (\w[\w, ]*): ", r"- **\1**: ", text, flags=re.MULTILINE)
    return re.sub(r"^ {8}", "  ", text, flags=re.MULTILINE)


def list_item(code: str, about: str) -> str:
    text = f"- `{code}`" + (f"<br>\n{about}" if about else "")
    return textwrap.indent(text, "  ").lstrip() + "\n"


def python_entry(module: str, definition: Definition) -> Iterator[str]:
    yield f"\n### {module}.{definition.name}\n\n"
    if isinstance(definition, ast.FunctionDef):
        yield f"`{signature(definition)}`\n\n"
    yield f"{description(definition)}\n\n"
    for member in definition.body if isinstance(definition, ast.ClassDef) else []:
        if isinstance(member, ast.FunctionDef) and is_documented(member):
            yield list_item(signature(member), description(member))
        elif isinstance(member, ast.AnnAssign) and not ast.unparse(member).startswith("_"):
            yield list_item(ast.unparse(member), "")


def definitions_in(path: Path) -> dict[str, Definition]:
    return {
        node.name: node
        for node in ast.parse(path.read_text()).body
        if isinstance(node, Definition) and not node.name.startswith("_")
    }


def python_reference() -> Iterator[str]:
    for node in ast.parse((PACKAGE / "__init__.py").read_text()).body:
        if isinstance(node, ast.ImportFrom) and node.module:
            definitions = definitions_in(next(PACKAGE.glob(node.module.replace(".", "/") + ".py*")))
            for name in node.names:
                yield from python_entry("ingot", definitions[name.name])
    for module, file in PYTHON_MODULES.items():
        for definition in definitions_in(PACKAGE / file).values():
            yield from python_entry(module, definition)


def without_internals(header: str) -> str:
    """The declarations that programs may use, with their comments."""
    body = header[header.index("namespace ingot {\n") : header.rindex("}  // namespace")]
    body = re.sub(r"^( *) private:\n.*?^(?=\1\};)", "", body, flags=re.MULTILINE | re.DOTALL)
    hidden = re.compile(r"INGOT_HIDDEN|<State>|^ *public:|^namespace")
    lines = [line for line in body.splitlines() if not hidden.search(line)]
    code = "\n".join(lines).replace("INGOT_API ", "")
    return re.sub(r"\n\n+(?= *\};)|(?<=\{)\n\n", "\n", code).strip()


def cpp_reference() -> Iterator[str]:
    folder = ROOT / "include"
    for name in re.findall(r'#include "(.+)"', (folder / "ingot" / "ingot.h").read_text()):
        header = (folder / name).read_text()
        purpose = " ".join(re.findall(r"^// (.*)", header.partition("#pragma")[0], re.MULTILINE))
        yield f"\n### {name}\n\n{purpose}\n\n```c++\n{without_internals(header)}\n```\n"


def reference() -> str:
    cpp_introduction = "`#include <ingot/ingot.h>` gives all of these, in the namespace `ingot`.\n"
    parts = [INTRODUCTION, "\n## Python\n", *python_reference()]
    parts += ["\n## C++\n\n", cpp_introduction, *cpp_reference()]
    return re.sub(r"\n{3,}", "\n\n", "".join(parts))


if __name__ == "__main__":
    PAGE.write_text(reference())
