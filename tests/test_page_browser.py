"""The page as chromium lays it out."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import page_support as studies
from page_support import ODD, fitted

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

# The page runs no script, so a page around it does the measuring.
MEASURE = """<meta charset="utf-8"><pre id="found"></pre>FRAMES<script>
const outside = (a, b) => a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
onload = () => found.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  return {
    title: page.querySelector("h1").textContent,
    sideways: page.documentElement.scrollWidth > frame.contentWindow.innerWidth,
    requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    heights: all("figure svg").map(svg => box(svg).height),
    cut: all("svg text").filter(text => outside(box(text), box(text.closest("svg")))).map(text => text.textContent),
  };
}));
</script>"""


def chromium(folder, *arguments):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --allow-file-access-from-files"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [shutil.which("chromium"), *flags.split(), f"--user-data-dir={folder / 'profile'}", *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


def test_every_design_fits_a_desk_and_a_phone_and_prints(tmp_path):
    title, long = ODD.replace("\x1b", ""), "a rather long name for a group, as people write them"
    analyses = {"ipw": {"method": "ipw"}, "tmle": {"method": "tmle", "formula": "a + x0"}}
    cases = {
        "periods": studies.periods(title=title, regimes={long: 0, "always": 1}, analyses=analyses),
        "histories": studies.histories(["well", long, "dead"], title=title),
        "visits": studies.visits(["control", long], outcome=[0, 1], title=title),
    }
    frames, figures = "", []
    for name, case in cases.items():
        (tmp_path / name).mkdir()
        figures += [len(fitted(tmp_path / name, *case)[1].figures)] * 2
        frames += "".join(f'<iframe src="{name}/out/report.html" width="{width}"></iframe>' for width in (1200, 380))
    (tmp_path / "measure.html").write_text(MEASURE.replace("FRAMES", frames))
    dom = chromium(tmp_path, "--dump-dom", (tmp_path / "measure.html").as_uri())
    pages = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', dom)[1]))
    assert [len(page["heights"]) for page in pages] == figures
    for page in pages:
        assert min(page.pop("heights")) > 20
        assert page == {"title": title, "sideways": False, "requests": 0, "cut": []}
    chromium(tmp_path, f"--print-to-pdf={tmp_path / 'page.pdf'}", (tmp_path / "periods/out/report.html").as_uri())
    assert 3 <= len(re.findall(rb"/Type\s*/Page\b", (tmp_path / "page.pdf").read_bytes())) <= 12
