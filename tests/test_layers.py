"""Imports run one way, as the table in docs/architecture.md says."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_no_package_imports_one_above_it():
    table = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("## The renderer")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines() if line.startswith("| `")]
    level = {name: depth for depth, names in enumerate(rows) for name in names}
    source = ROOT / "src/plumbsplat"
    for path in source.rglob("*.py"):
        own = Path(path.relative_to(source).parts[0]).stem
        for imported in re.findall(r"from plumbsplat\.(\w+)", path.read_text(encoding="utf-8")):
            assert own.startswith("__") or level[imported] >= level[own], f"{path} imports {imported}"
