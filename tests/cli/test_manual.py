"""The manual's commands work as written, and its links lead somewhere."""

import re
import shutil

import pytest
import support

PAGES = [support.ROOT / "README.md", support.SAMPLES / "README.md", *(support.ROOT / "docs").glob("*.md")]


def run_as_written(script: str, folder) -> str:
    shutil.copytree(support.SAMPLES, folder / "fortran_samples")
    command = ["sh", "-ec", f"exec 2>&1\n{script}"]
    return support.succeed(command, folder, PATH=support.with_f2wse_on_path(), COLUMNS="400").stdout


def test_the_tutorial(tmp_path):
    """`...` in its output stands for any text."""
    blocks = re.findall(r"```(\w*)\n(.*?)```", (support.ROOT / "docs/tutorial.md").read_text(), re.S)
    printed = run_as_written("".join(text for kind, text in blocks if kind == "sh"), tmp_path)
    shown = [line for kind, text in blocks if not kind for line in text.splitlines()]
    assert len(shown) > 10
    for line in shown:
        found = re.search(".*".join(re.escape(part.strip()) for part in line.split("...")), printed)
        assert found, line
        printed = printed[found.end() :]


def test_the_commands_of_the_readme(tmp_path):
    scripts = "".join(re.findall(r"```sh\n(.*?)```", PAGES[0].read_text(), re.S))
    commands = re.findall(r"^f2wse .*", scripts, re.M)
    assert run_as_written("\n".join(commands), tmp_path).count("[offloaded]") >= len(commands) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
