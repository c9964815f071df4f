"""Files as users have them give the same statements as a clean file, and bad ones a clear error."""

import os
import tempfile
from pathlib import Path

import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st

from f2wse.diagnostics import InputError
from f2wse.fortran import preprocess, source
from f2wse.fortran.dialect import Dialect
from f2wse.fortran.parse import classify
from f2wse.fortran.source import BOM, read_source

FREE = b"""\
program p ! it's a comment
  x = 1 + &
    ! between
    & 2; y = 'a!;&
    &b'
10 continue
end
"""
FIXED = b"""\
C     it's a comment
      program p
      x = 1 +
     &  2 ! two
      y = 'a!;b'
   10 con tinue
      end
"""
STATEMENTS = [(None, "programp"), (None, "x=1+2"), (None, "y='a!;b'"), (10, "continue"), (None, "end")]


def read(folder: Path, data: bytes, name: str = "p.f90", **dialect):
    (folder / name).write_bytes(data)
    return read_source(folder / name, [folder / "inc"], ["N=2"], Dialect(**dialect))


def statements(file) -> list[tuple[int | None, str]]:
    return [(line.label, "".join(line.text.lower().split())) for line in file.lines]


def numbered(data: bytes) -> bytes:
    return b"".join(row.ljust(72) + b"SEQ'%04d\n" % n for n, row in enumerate(data.splitlines()))


CHANGES = {
    "clean": lambda data: data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "bom": lambda data: BOM + data,
    "latin-1": lambda data: data.replace(b"comment", b"caf\xe9 \x85 x = 3"),
    "utf-8": lambda data: data.replace(b"comment", "\u00c5ngstr\u00f6m \u2028 x = 3".encode()),
    "upper case": bytes.upper,
    "tabs": lambda data: (
        data.replace(b"\n     &", b"\n\t1").replace(b"\n      ", b"\n\t").replace(b" = ", b"\t=\t")
    ),
    "no last newline": bytes.rstrip,
    "form feed": lambda data: data + b"\f\n",
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", ["p.f90", "p.F90", "p.f", "p.F"])
def test_a_file_reads_as_a_clean_one(change, name, tmp_path):
    clean = FREE if name.endswith("90") else FIXED
    file = read(tmp_path, CHANGES[change](clean), name)
    assert statements(file) == STATEMENTS
    assert [line.first for line in file.lines] == ([1, 2, 2, 6, 7] if clean is FREE else [2, 3, 5, 6, 7])


def test_options_override_the_suffix(tmp_path):
    assert statements(read(tmp_path, FREE, "p.f", form="free")) == STATEMENTS
    assert statements(read(tmp_path, numbered(FIXED), "p.f90", form="fixed")) == STATEMENTS
    assert (
        statements(read(tmp_path, FIXED.replace(b"2", b"N"), "p.txt", form="fixed", cpp=True)) == STATEMENTS
    )
    with pytest.raises(InputError, match=r"p\.f:1: .*--free-form"):
        read(tmp_path, FREE, "p.f")


@pytest.mark.parametrize(("length", "text"), [(72, "x=1"), (80, "x=1+2"), (0, "x=1+2+3")])
def test_the_fixed_line_length(length, text, tmp_path):
    data = b"      x = 1".ljust(72) + b"+2".ljust(8) + b"+3\n"
    assert statements(read(tmp_path, data, "p.f", fixed_line_length=length)) == [(None, text)]


@pytest.mark.parametrize("length", [72, 132, 0])
def test_a_continued_string_is_padded_as_gfortran_pads_it(length, tmp_path):
    data = b"      print '(a)', 'a\n     &b'\n      end\n"
    line = read(tmp_path, data, "p.f", fixed_line_length=length).lines[0]
    printed = support.gfortran_output([tmp_path / "p.f"], tmp_path, *Dialect(None, length).flags())
    assert line.text == f"print'(a)','{printed[:-1]}'"


def test_includes_are_found_placed_and_listed(tmp_path):
    folder = tmp_path / 'caf\u00e9 "a\\b'
    far = support.write(folder / "inc", "      y = N\n", "far.f")
    near = support.write(folder, '      z = N\n#include "far.f"\n', "near.f")
    file = read(
        folder, b'#include "near.f"\n' + numbered(b"      INCLUDE 'far.f'\n      include 'mpif.h'"), "p.F"
    )
    assert [(line.text, line.file, line.first, line.included) for line in file.lines] == [
        ("z=2", str(near), 1, True),
        ("y=2", str(far), 1, True),
        ("y=N", str(far), 1, True),
        ("include'mpif.h'", str(folder / "p.F"), 3, False),
    ]
    assert file.includes == (near, far)


BOMB = b"#define A0 xxxxxxxxxxxxxxxx\n" + b"".join(
    b"#define A%d A%d A%d\n" % (n + 1, n, n) for n in range(12)
)
BAD = {
    "binary": (b"\x7fELF\0", "p.f90", r"p\.f90: .*NUL.*\[file"),
    "utf-16": (FREE.decode().encode("utf-16"), "p.f90", r"UTF-16.*\[file"),
    "cr": (FREE.replace(b"\n", b"\r"), "p.f90", r"CR alone.*\[file"),
    "cut short": (b"x = 1\ny = &\n", "p.f90", r"p\.f90:2: .*\[syntax"),
    "cpp": (b'x = 1\n#include "absent.h"\n', "p.F90", r"p\.F90:2: .*absent\.h.*\[cpp"),
    "large": (b"!" * 2_000_001, "p.f90", r"larger than.*\[limit"),
    "macros": (BOMB + b"A12\n" * 100, "p.F90", r"preprocessing gives over.*\[limit"),
    "itself": (b"include 'p.f90'\n" * 2, "p.f90", r"p\.f90:1: .*includes itself.*\[limit"),
    "long": (b"x = '" + b"a" * 1_000_000 + b"'\n", "p.f90", r"p\.f90:1: .*characters.*\[limit"),
    "deep": (b"\nx = " + b"(" * 201 + b"1" + b")" * 201, "p.f90", r"p\.f90:2: .*nested.*\[limit"),
    "operators": (b"x = 1" + b" + a &\n" * 10_001 + b"+ 1", "p.f90", r"p\.f90:1: .*operators.*\[limit"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_names_its_cause(case, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES", 2_000_000)
    data, name, message = BAD[case]
    with pytest.raises(InputError, match=message):
        read(tmp_path, data, name)


def test_a_long_table_has_no_operators(tmp_path):
    assert len(read(tmp_path, b"data x /" + b"3*-1.0e-3, &\n" * 10_001 + b"0/\n").lines) == 1


def test_includes_that_multiply_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MOST_INCLUDES", 100)
    for level in range(18):
        support.write(tmp_path, f"include '{level + 1}.h'\n" * 9, f"{level}.h")
    with pytest.raises(InputError, match=r"may include.*\[limit"):
        read(tmp_path, b"include '0.h'\n")


def test_a_pipe_is_not_waited_for(tmp_path, monkeypatch):
    monkeypatch.setattr(preprocess, "MOST_SECONDS", 0.2)
    os.mkfifo(tmp_path / "pipe.f90")
    with pytest.raises(InputError, match="not a regular file"):
        read_source(tmp_path / "pipe.f90", [], [])
    with pytest.raises(InputError, match=r"takes over.*\[limit"):
        read(tmp_path, b'#include "pipe.f90"\n', "p.F90")


PIECES = [
    *(b"%c" % byte for byte in b"&!'\";()\t\r\f#*c0 \xe9\x85\xb2"),
    b"\n",
    b"\n     ",
    b"\n      ",
    b"10 ",
]
PIECES += [b"x = 1", b"include 'p.f'", b"include ''", b"!$f2wse ", b"do ", b"end", b"a: ", BOM, b" " * 66]


@settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 400)), deadline=None, derandomize=True, database=None
)
@given(
    st.lists(st.sampled_from(PIECES), max_size=40).map(b"".join) | st.binary(),
    st.sampled_from(["p.f", "p.f90"]),
)
def test_any_bytes_give_statements_or_an_error(data, name):
    with tempfile.TemporaryDirectory() as folder:
        try:
            lines = read(Path(folder), data, name).lines
        except InputError as error:
            assert error.diagnostic.line <= data.count(b"\n") + 1
            return
    for line in lines:
        assert line.text and 1 <= line.first <= data.count(b"\n") + 1 and classify(line).kind
