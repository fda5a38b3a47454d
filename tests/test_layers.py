import ast
from pathlib import Path

import dsvm

LAYERS = [
    "certificate errors jit threads",
    "planner",
    "kernels",
    "data",
    "solver",
    "model",
    "runtime",
    "partitions",
    "cascade",
    "estimators",
    "report",
    "plot",
    "jobs",
    "cli",
    "__main__",
]


def test_imports_run_downward():
    root, height = Path(dsvm.__file__).parent, {name: i for i, layer in enumerate(LAYERS) for name in layer.split()}
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        own = height[path.relative_to(root).parts[0].removesuffix(".py")]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("dsvm."):
                assert height[node.module.split(".")[1]] <= own, f"{path.name} imports {node.module}"
