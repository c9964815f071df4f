"""Programs of linear algebra loops with random slips in them. Most are no idiom any more; some are another.

All vectors have one length and the matrices are square, so every mutant stays within its arrays' bounds.
"""

import random
import re

CSR_LOOP = "do k = ptr(i), ptr(i + 1) - 1"
NESTS = f"""
do i = 1, n; s = 0; {CSR_LOOP}; j = col(k); s = s + val(k)*x(j); end do; y(i) = s; end do

y = 0; do i = 1, n; t = x(i); {CSR_LOOP}; j = col(k); y(j) = y(j) + val(k)*t; end do; end do
y = y + b

y = b; do k = 1, nnz; i = row(k); j = col(k); y(i) = y(i) + val(k)*x(j); end do; x = max(y, 0.1)

do i = 1, n; s = b(i); do k = ptr(i), diag(i) - 1; j = col(k); s = s - val(k)*x(j); end do
x(i) = s/val(diag(i)); y(i) = s; end do

x = b; do i = 1, n; t = x(i)/val(diag(i)); x(i) = t
do k = diag(i) + 1, ptr(i + 1) - 1; j = col(k); x(j) = x(j) - val(k)*t; end do; end do

do i = n, 1, -1; y(i) = b(i); {CSR_LOOP}; j = col(k)
if (j > i) y(i) = y(i) - val(k)*y(j); if (j == i) t = val(k); end do; y(i) = y(i)/(2 + abs(t)); end do

do i = 1, n; s = 0; {CSR_LOOP}; j = col(k); s = s + val(k)*x(j)
if (j /= i) y(j) = y(j) + val(k)*x(i); end do; y(i) = y(i) + s; end do

do i = 1, n; y(i) = b(i); do j = 1, n; y(i) = y(i) + a(i, j)*x(j); end do; if (y(i) < 0) y(i) = 0; end do
do i = 1, n; s = 0; do j = 1, n; s = s + a(j, i)*y(j); end do; b(i) = s + x(i); end do

y = matmul(a, x) + b; x = b - matmul(y, a); where (x < 0) x = y

do i = 1, n; x(i) = (b(i) - dot_product(a(i, 1:i-1), x(1:i-1)))/a(i, i); end do

do v = 1, n; do i = 1, n; c(i, v) = b(i); {CSR_LOOP}; j = col(k)
c(i, v) = c(i, v) + val(k)*e(j, v); end do; end do; end do

do i = 1, n; w = 0; {CSR_LOOP}; j = col(k); w = w + val(k)*e(j, :); end do; c(i, :) = w; end do

do v = 1, n; w = matmul(a, e(:, v)); w = w + b; c(:, v) = matmul(a, w); end do

c = 0; do v = 1, n; do j = 1, n; t = e(j, v); do i = 1, n; c(i, v) = c(i, v) + a(i, j)*t
end do; end do; end do; e = matmul(c, a)

do i = 1, n; {CSR_LOOP}; j = col(k); s = 0; do v = 1, n; s = s + c(i, v)*e(v, j); end do
out(k) = val(k)*s; end do; end do
""".strip().split("\n\n")
SWAPS = [["x", "y", "b", "w"], ["a", "c", "e"], ["s", "t"], ["val", "out"]]

HEAD = """module operands
  implicit none
  integer, parameter :: n = 13
  integer :: ptr(n + 1), diag(n), row(n*n), col(n*n), nnz
  real :: val(n*n), out(n*n), x(n), y(n), b(n), a(n, n), c(n, n), e(n, n)
contains
  subroutine reset()
    integer :: i, j
    nnz = 0; val = 0; out = 0.125
    !$f2wse host
    do i = 1, n
      ptr(i) = nnz + 1
      x(i) = 0.1*mod(i*i, 7) - 0.2; y(i) = 0.15*mod(3*i, 5) + 0.1; b(i) = 0.1*mod(5*i + 2, 9) - 0.3
      do j = 1, n
        a(i, j) = merge(0.9, 0.02*mod(i*i + 3*j + i*j, 11) - 0.09, i == j)
        c(i, j) = 0.01*mod(2*i + j*j, 13) - 0.05; e(i, j) = 0.02*mod(i*j + 4*i, 7) - 0.04
        if (i /= j .and. mod(i*i + 5*j + i*j, 7) > 1) cycle
        nnz = nnz + 1; row(nnz) = i; col(nnz) = j; val(nnz) = a(i, j)
        if (i == j) diag(i) = nnz
      end do
    end do
    ptr(n + 1) = nnz + 1
  end subroutine
  subroutine show(number)
    integer, intent(in) :: number
    write (*, '(i5, *(es16.7))') number, x, y, b, out(:nnz), a, c, e
  end subroutine
end module
"""


def mutated(lines: list[str], chance: random.Random) -> list[str]:
    lines = list(lines)
    plain = [n for n, line in enumerate(lines) if not line.startswith(("do ", "end "))]
    at = chance.choice(plain)
    line, sets_index = lines[at], lines[at].startswith(("i =", "j ="))
    names = list(re.finditer(r"\b[a-z]+\b", line))
    match chance.choice(["name", "name", "name", "counter", "sign", "move", "move", "drop", "copy", "loop"]):
        case "name" if found := [(m, group) for m in names for group in SWAPS if m[0] in group]:
            match, group = chance.choice(found)
            lines[at] = line[: match.start()] + chance.choice(group) + line[match.end() :]
        case "counter" if not sets_index and (found := [m for m in names if m[0] in ("i", "j", "v")]):
            match = chance.choice(found)
            other = chance.choice([name for name in "ijv" if any(f"{name} = " in line for line in lines)])
            lines[at] = line[: match.start()] + other + line[match.end() :]
        case "sign":
            lines[at] = line.replace(" + ", " - ", 1) if " + " in line else line.replace(" - ", " + ", 1)
        case "move" if not sets_index:
            lines.insert(max(at + chance.choice([-1, 1]), 0), lines.pop(at))
        case "copy" if not sets_index:
            lines.insert(max(at + chance.choice([-2, -1, 1, 2]), 0), line)
        case "drop" if not sets_index and len(plain) > 1:
            del lines[at]
        case "loop" if loops := [n for n, line in enumerate(lines) if line.endswith("= 1, n")]:
            at = chance.choice(loops)
            lines[at] = lines[at].replace("1, n", chance.choice(["n, 1, -1", "2, n", "1, n - 1", "1, n, 2"]))
    return lines


def stays_in_bounds(lines: list[str]) -> bool:
    """Each counter is used only inside the loop that sets it."""
    scopes: list[set[str]] = [set()]
    for line in lines:
        if line == "end do":
            scopes.pop()
        scopes += [set()] * line.startswith("do ")
        if match := re.match(r"(?:do )?([ijkv]) = ", line):
            scopes[-1].add(match[1])
        if set(re.findall(r"\b[ijkv]\b", line)) - set().union(*scopes):
            return False
    return True


def program(seed: int, count: int) -> str:
    chance, procedures = random.Random(seed), []
    while len(procedures) < count:
        lines = re.split("; |\n", NESTS[len(procedures) % len(NESTS)])
        for _ in range(chance.choice([1, 1, 2, 3])):
            lines = mutated(lines, chance)
        if stays_in_bounds(lines):
            start = ["use operands", "real :: s, t, w(n)", "integer :: i, j, k, v"]
            start += ["s = 0.5; t = 0.25; w = 0.3", "call reset()"]
            body = "\n  ".join([*start, *lines, f"call show({len(procedures)})"])
            procedures.append(f"subroutine mutant_{len(procedures)}()\n  {body}\nend subroutine\n")
    calls = "".join(f"  call mutant_{number}()\n" for number in range(count))
    return "\n".join([HEAD, *procedures, f"program mutants\n{calls}end program\n"])
