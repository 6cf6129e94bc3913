"""Runs what the README and the manual show: `sh` and `python` blocks, and whole study files. Checks their links too.

A `console` block needs something that a fresh clone lacks, such as a cluster or the reader's own data.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BIN = Path(sys.executable).parent
RUN_ELSEWHERE = re.compile(r"^(make (demo|test)|pip install|source \.venv/bin/activate).*$", re.M)
"""`.ci/run` has steps of its own for these."""


def commands(text):
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.M | re.S):
        if language == "sh":
            # A comment such as `# exit 1` states a command's exit code.
            script = re.sub(r"^(.*?) +# exits? (\d).*$", r"\1 && code=0 || code=$?; test $code = \2", block, flags=re.M)
            yield block, ["bash", "-euo", "pipefail", "-c", RUN_ELSEWHERE.sub("", script)]
        elif language == "python" and all(map(find_spec, re.findall(r"^(?:from|import) (\w+)", block, re.M))):
            yield block, [sys.executable, "-c", block]
        elif language == "yaml" and all(re.search(f"^{key}:", block, re.M) for key in ("design", "data", "timing")):
            yield block, ["bash", "-c", 'printf %s "$0" > shown.yaml; riskset audit --spec-only shown.yaml', block]


def faults(page):
    text = page.read_text(encoding="utf-8")
    links = re.findall(r"\]\(([^#):]+)(?:#[^)]*)?\)", text)
    found = [f"{page.name}: no file {link}" for link in links if not (page.parent / link).exists()]
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / ".venv").symlink_to(BIN.parent)
        for name in ("configs", "sample_data"):
            shutil.copytree(ROOT / name, Path(folder) / name)
        for block, command in commands(text):
            environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
            ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            found += [f"{page.name}:\n{block}{ran.stdout[-1000:]}{ran.stderr[-1000:]}"] * bool(ran.returncode)
    return found


if __name__ == "__main__":
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    with ThreadPoolExecutor(2) as pool:
        failures = [fault for found in pool.map(faults, pages) for fault in found]
    print(*failures, f"docs: {len(pages)} pages, {len(failures)} faults", sep="\n")
    sys.exit(bool(failures))
