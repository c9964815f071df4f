"""`f2wse explain` at the terminal, and its page in a browser."""

import os
import re
import shutil

import pytest
import support

from f2wse.explain.command import PASSES, STAGES
from f2wse.ir.text import parse_region

BROWSER, DRIVER = shutil.which("chromium"), shutil.which("chromedriver")
MARKUP = "<img src=x onerror=\"document.title='taken'\"></script>"

PROGRAM = f"""
    program sea
      real :: u(24, 16), v(24, 16)
      read *, u, v
      do n = 1, 50
        v(2:23, 2:15) = 0.25 * (u(1:22, 2:15) + u(3:24, 2:15) + u(2:23, 1:14) + u(2:23, 3:16))  ! {MARKUP}
        u = v
        print *, u
      end do
      do n = 1, 5
        do j = 2, 16
          do i = 2, 24
            u(i, j) = u(i - 1, j) + u(24, j - 1)
          end do
        end do
      end do
      print *, u
    end program
"""


@pytest.fixture(scope="module")
def explained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    source = support.write(folder, PROGRAM, "<b>sea & é.f90")
    done = support.succeed(
        [*support.F2WSE, "explain", source.name, "--html", "page.html"], folder, COLUMNS="400"
    )
    return folder, done.stdout


def test_each_loop_has_its_verdict_and_each_region_its_costs(explained):
    folder, text = explained
    assert re.search(r":4: offloaded as sea_4", text)
    assert re.search(
        r":9: stays on the host: at line 12, .*\[recurrence\]\n.*\n +12 \| u\(i, j\) = .*\n  What to change",
        text,
    )
    assert "3x2, each with 8x8 of 24x16 points" in text
    assert "3,072 bytes in" in text and "[call-out-cost]" in text
    assert re.search(r"time +[\d,]+ modelled cycles a step", text)
    assert not (folder / "wse_out").exists()
    verdict = text.partition("The whole program on a CS-3, modelled\n")[2]
    assert "the wafer wins at no number of steps" in verdict
    assert re.search(r"best change +run the statement at .*:7 less often", verdict)


def test_a_hierarchy_too_large_to_emulate_gets_the_backends_count(tmp_path):
    program = """
        program levels
          real :: fine(400, 400), coarse(200, 200)
          read *, fine
          do n = 1, 50
            coarse = fine(1::2, 1::2) + fine(2::2, 2::2)
            fine(2::2, 1::2) = 0.5 * coarse
          end do
          print *, fine, coarse
        end program
    """
    source = support.write(tmp_path, program, "levels.f90")
    text = support.succeed(
        [*support.F2WSE, "explain", source.name, "--fabric", "20x20"], tmp_path, COLUMNS="400"
    ).stdout
    assert "20x20, each with 20x20 of 400x400 points, and coarser grids" in text
    cycles = int(re.search(r"time +([\d,]+) modelled cycles a step.*the backend's count", text)[1])
    assert 150 < cycles < 600  # an addition and a product, for each of a PE's 100 coarse points
    assert f"takes {cycles} cycles on 20x20 PEs" in text


def test_regions_that_take_turns_in_one_program_are_one_load(tmp_path):
    step = "do m = 1, 3\n u(2:, :) = 0.5 * (u(:23, :) + u(2:, :))\n end do"
    looped = (
        f"real :: u(24, 16)\ncomplex :: c\ndo while (abs(c) < 1)\n{step}\n{step}\nend do\nprint *, u\nend\n"
    )
    text = support.f2wse("explain", support.write(tmp_path, looped), cwd=tmp_path).stdout
    assert "[takes-turns]" not in text and "[copy-cost]" in text
    assert re.search(r"load +90 s;", text) and ":3 one that is offloaded whole" in text


def test_the_ir_after_each_pass_can_be_read_back(tmp_path):
    done = support.f2wse("explain", support.SAMPLES / "jacobi3d.f90", "--emit", "all", cwd=tmp_path)
    parts = re.split(r"^# after ([\w-]+)\n", done.stdout, flags=re.M)[1:]
    texts = dict(zip(parts[::2], parts[1::2], strict=True))
    regions = {name: parse_region(texts[name]) for name in PASSES}
    assert list(texts) == list(STAGES) and regions["rotate"] != regions["arms"]
    assert "forall" in texts["vectorise"] and "forall" not in texts["classify"]


def test_a_declined_loop_is_shown_as_far_as_it_came(tmp_path):
    program = """
        real :: u(20, 30)
        read *, u
        do j = 2, 30
          do i = 2, 20
            u(i, j) = u(i - 1, j) + u(i, j - 1)
          end do
        end do
        print *, u
        end
    """
    source = support.write(tmp_path, program, "wave.f90")
    shown = support.f2wse("explain", source, "--emit", "vectorise", cwd=tmp_path).stdout
    assert re.match(r"# \S*wave.f90:\d+: declined\n# after vectorise\n", shown) and "do i = 2, 20" in shown


def test_the_page_replaces_no_file_of_the_users(tmp_path):
    mine = support.write(tmp_path, "mine", "index.html")
    done = support.f2wse("explain", support.SAMPLES / "jacobi3d.f90", "--html", mine, cwd=tmp_path)
    assert done.returncode == 1 and mine.read_text() == "mine"


@pytest.fixture
def browser(tmp_path):
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = BROWSER
    quiet = "gpu quic background-networking component-update sync dev-shm-usage"
    flags = ["--headless", "--no-first-run", "--window-size=1300,900", f"--user-data-dir={tmp_path}"]
    for flag in (
        flags + [f"--disable-{name}" for name in quiet.split()] + ["--no-sandbox"] * (not os.geteuid())
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(DRIVER)) as driver:
        yield driver


@pytest.mark.skipif(not (BROWSER and DRIVER), reason="needs chromium and chromedriver")
def test_the_page_in_a_browser(explained, browser):
    def found(selector):
        return browser.find_elements("css selector", selector)

    browser.get((explained[0] / "page.html").as_uri())
    assert browser.title == "f2wse: <b>sea & é.f90" and not found("img")
    assert not browser.get_log("browser")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert "the wafer wins at no number of steps" in found("#verdict")[0].text
    for figure in ("stencils", "tasks", "memory", "timeline"):
        assert found(f".{figure} svg")[0].size["height"] > 10

    (stencil,) = (row for row in found(".fortran .row") if MARKUP in row.get_attribute("textContent"))
    found(".fortran .hosted")[0].click()
    assert "chosen" not in stencil.get_attribute("class")
    stencil.click()
    assert any("@fadds" in row.get_attribute("textContent") for row in found(".csl .chosen"))


def test_real_8_has_figures_for_both_precisions(tmp_path):
    text = PROGRAM.replace("real ::", "real(8) ::").replace("        print *, u\n", "")
    printed = support.succeed(
        [*support.F2WSE, "explain", support.write(tmp_path, text).name], tmp_path
    ).stdout
    figures = (
        r"memory +([\d,]+) bytes.*?time +([\d,]+) modelled.*?in single +([\d,]+) modelled.*?([\d,]+) bytes"
    )
    found = re.search(figures, printed, re.S).groups()
    memory, cycles, single_cycles, single_memory = (int(number.replace(",", "")) for number in found)
    assert cycles > 2 * single_cycles > 0 and memory > single_memory > 0
    assert "6,144 bytes in (v, u)" in printed
