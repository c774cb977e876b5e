"""The package is laid out as docs/architecture.md says."""

import ast
import re
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "hyperstrip"
FILES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def imported(path):
    """The package's files that this one imports, anywhere in it."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for top, *parts in ((start + alias.name).split(".") for alias in node.names):
                places = (parts, [*parts, "__init__"], parts[:-1], [*parts[:-1], "__init__"])
                if top == "hyperstrip":
                    yield next(tuple(place) for place in places if tuple(place) in FILES)


IMPORTS = [(file, other) for file, path in FILES.items() for other in imported(path)]


def test_no_files_or_packages_import_each_other_in_a_circle():
    needs = defaultdict(set)
    for file, other in IMPORTS:
        depth = next(n for n, (a, b) in enumerate(zip(file, other, strict=False), 1) if a != b)
        needs[file[:depth]].add(other[:depth])
    assert len(list(TopologicalSorter(needs).static_order())) > len(FILES) / 2


def test_imports_run_down_the_table_of_the_manual():
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8").partition("\n## ")[0]
    rows = [re.findall(r"`(\w+)", cell) for cell in re.findall(r"^\| (`.*?) \|", page, re.M)]
    order = ["__init__", "__main__", *(name for row in rows for name in row)]
    assert sorted(order) == sorted({file[0] for file in FILES})
    assert [pair for pair in IMPORTS if order.index(pair[0][0]) > order.index(pair[1][0])] == []


def test_no_folder_is_crowded_and_no_two_files_share_a_name():
    files = [file for file in FILES if not file[-1].startswith("__")]
    assert max(Counter(file[:-1] for file in files).values()) <= 15
    assert [name for name, n in Counter(file[-1] for file in files).items() if n > 1] == []
