"""The examples in the manual's page on Python, typed as they stand."""

import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "python.md"


def test_every_example_prints_what_the_page_says() -> None:
    examples = re.findall(r"```python\n([^`]*)```\n\n```text\n([^`]*)```", PAGE.read_text())
    assert examples
    for script, prints in examples:
        assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60) == prints
