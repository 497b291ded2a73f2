"""Physical lines of each package, with its largest file and function."""

import ast

from harness.tools import REPOSITORY

if __name__ == "__main__":
    for package in sorted(REPOSITORY.glob("*/skilltrial*/__init__.py")):
        sources = {path.relative_to(package.parent): path.read_text() for path in package.parent.rglob("*.py")}
        files = {path: source.count("\n") for path, source in sources.items()}
        nodes = (node for source in sources.values() for node in ast.walk(ast.parse(source)))
        functions = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        length, name = max((node.end_lineno - node.lineno + 1, node.name) for node in functions)
        largest = max(files, key=files.get)
        print(
            f"{package.parents[1].name}: {sum(files.values())} lines in {len(files)} files;"
            f" {largest} has {files[largest]}, {name}() has {length}"
        )
