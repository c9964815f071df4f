"""The manual's commands work as written, and its links lead somewhere."""

import re
import shutil

import pytest
import support

PAGES = [support.ROOT / "README.md", support.SAMPLES / "README.md", *(support.ROOT / "docs").glob("*.md")]


def run_as_written(script: str, folder) -> str:
    shutil.copytree(support.SAMPLES, folder / "fortran_samples")
    command = ["sh", "-ec", f"exec 2>&1\n{script}"]
    path = support.with_f2wse_on_path()
    return support.succeed(command, folder, PATH=path, COLUMNS="400", **support.FRESH).stdout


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
    prose = re.sub(r"`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_example_of_the_architecture(tmp_path):
    """Each listing begins with a comment that names a stage or a file, and shows some of its lines."""
    page = (support.ROOT / "docs/architecture.md").read_text()
    support.write(tmp_path, re.search(r"```fortran\n(.*?)```", page, re.S)[1], "rod.f90")
    support.succeed([*support.F2WSE, "rod.f90", "-o", "out"], tmp_path)
    emitted = support.succeed([*support.F2WSE, "explain", "rod.f90", "--emit", "all"], tmp_path).stdout
    forms = dict(re.findall(r"^# after (\S+)\n(.*?)(?=^# after|\Z)", emitted, re.S | re.M))
    listings = re.findall(r"```\n# (after|in) (\S+)\n(.*?)```", page, re.S)
    assert len(listings) > 5
    for kind, name, listing in listings:
        lines = iter((forms[name] if kind == "after" else (tmp_path / "out" / name).read_text()).splitlines())
        for line in listing.splitlines():
            assert line in lines, f"{name}: {line}"
