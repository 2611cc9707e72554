"""The README and the manual, and running their code samples."""

import re
import shlex
from pathlib import Path

from click.testing import CliRunner

from fastmf.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SHOP_PAGE = ROOT / "docs/shop.md"
SPARK_PAGE = ROOT / "docs/spark.md"


def run_samples(page):
    """All of a page's Python, and its `fastmf` commands, in order. Gives the names that they defined."""
    names = {}
    for language, code in re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"(?m)^fastmf (.*)", code if language == "sh" else ""):
            result = CliRunner().invoke(main, shlex.split(line, comments=True))
            assert result.exit_code == 0, result.output
    return names
