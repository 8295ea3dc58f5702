"""The rules of docs/architecture.md on which code may include which, and on headers."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
# A folder of src/ may include those on earlier lines, and not those on its own line.
LAYERS = [
    ["os"],
    ["core"],
    ["graph"],
    ["ops"],
    ["plugin"],
    ["onnx"],
    ["import"],
    ["data"],
    ["rewrite"],
    ["plan"],
    ["cpu", "cuda"],
    ["runtime"],
    ["generation"],
    ["quant"],
    ["builder"],
    ["c_api"],
]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}
# These work on graphs, wherever those came from.
WITHOUT_THE_IMPORTER = {"rewrite", "plan", "runtime", "generation", "quant"}
PUBLIC_CLIENTS = ["cli", "python", "include", "plugins", "examples", "tensorrt", "provider"]
HEADERS = {".h", ".cuh"}


def files_in(*folders, suffixes=frozenset({".cpp", *HEADERS})):
    paths = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    found = sorted(path.relative_to(ROOT) for path in paths if path.suffix in suffixes)
    assert found
    return found


def includes_of(path):
    text = (ROOT / path).read_text(encoding="utf-8")
    return re.findall(r'^#include ["<](.+?)[">]', text, re.MULTILINE)


def folders_of_src_included_by(path):
    """Each with the line's path, which may start at src/ or at the file's own folder."""
    source = (ROOT / "src").resolve()
    for name in includes_of(path):
        for place in (ROOT / path.parent / name, source / name):
            if place.is_file() and place.resolve().is_relative_to(source):
                yield place.resolve().relative_to(source).parts[0], name


def may_include(folder, other):
    if other == "import" and folder in WITHOUT_THE_IMPORTER:
        return False
    return folder == other or LEVELS[other] < LEVELS[folder]


def test_each_folder_has_a_layer():
    assert {path.parts[1] for path in files_in("src")} == set(LEVELS)


def test_includes_point_one_way():
    wrong = [
        f"{path} includes {name}"
        for path in files_in("src")
        for other, name in folders_of_src_included_by(path)
        if not may_include(path.parts[1], other)
    ]
    assert wrong == []


def test_clients_use_only_the_public_interface():
    wrong = [
        f"{path} includes {name}"
        for path in files_in(*PUBLIC_CLIENTS)
        for _, name in folders_of_src_included_by(path)
    ]
    assert wrong == []


def test_each_header_opens_by_saying_what_it_is_for():
    headers = files_in("src", "tests", "bench", *PUBLIC_CLIENTS, suffixes=HEADERS)
    opening = re.compile(r"(//|/\*) \S+ \S+")
    assert [str(h) for h in headers if not opening.match((ROOT / h).read_text("utf-8"))] == []


# clang-tidy makes these two checks only in a main file, which in a unity build is the batch.


def test_each_using_declaration_is_used():
    for path in files_in("src", "tests", "bench", *PUBLIC_CLIENTS, suffixes={".cpp"}):
        text = (ROOT / path).read_text("utf-8")
        for name in re.findall(r"^ *using [a-z_:]+::(\w+);", text, re.MULTILINE):
            assert re.search(rf"(?<!::)\b{name}\b", text), f"{path} does not use {name}"


def test_no_file_includes_a_header_twice():
    paths = files_in("src", "tests", "bench", *PUBLIC_CLIENTS, suffixes={".cpp"})
    assert [str(p) for p in paths if len(set(includes_of(p))) < len(includes_of(p))] == []
