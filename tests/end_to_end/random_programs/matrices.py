"""An iteration over a matrix: a subroutine that shares nothing with the rest of the program.

The matrix is symmetric and its diagonal dominates, so every method is well conditioned for a few steps.
"""

from random import Random

from end_to_end.random_programs.statements import tagged

_CSR_ROW = "do k = ptr(i), ptr(i + 1) - 1"
# Each sets {y} to the matrix times {x}.
_PRODUCTS = {
    "rows": f"do i = 1, n; s = 0; {_CSR_ROW}; s = s + val(k) * {{x}}(col(k)); end do; {{y}}(i) = s; end do",
    "sections": "do i = 1, n; {y}(i) = sum(val(ptr(i):ptr(i + 1) - 1) * {x}(col(ptr(i):ptr(i + 1) - 1))); "
    "end do",
    "columns": f"{{y}} = 0; do i = 1, n; {_CSR_ROW}; {{y}}(col(k)) = {{y}}(col(k)) + val(k) * {{x}}(i); "
    "end do; end do",
    "coordinates": "{y} = 0; do k = 1, nnz; {y}(row(k)) = {y}(row(k)) + val(k) * {x}(col(k)); end do",
    "a triangle": "do i = 1, n; {y}(i) = d(i) * {x}(i); do k = ptr(i), mid(i) - 1; j = col(k); "
    "{y}(i) = {y}(i) + val(k) * {x}(j); {y}(j) = {y}(j) + val(k) * {x}(i); end do; end do",
    "matmul": "{y} = matmul(a, {x})",
    "dense columns": "{y} = 0; do j = 1, n; s = {x}(j); do i = 1, n; {y}(i) = {y}(i) + s * a(i, j); "
    "end do; end do",
}
_DOTS = (
    "{to} = dot_product({x}, {y})",
    "{to} = sum({x} * {y})",
    "{to} = 0; do i = 1, n; {to} = {to} + {x}(i) * {y}(i); end do",
)
_FORWARD = (
    "do i = 1, n; s = r(i); do k = ptr(i), mid(i) - 1; s = s - val(k) * z(col(k)); end do; "
    "z(i) = s / val(mid(i)); end do"
)
# Each sets z from r.
_PRECONDITIONERS = (
    "z = r",
    "z = r / d",
    f"{_FORWARD}; do i = n, 1, -1; s = 0; do k = mid(i) + 1, ptr(i + 1) - 1; s = s + val(k) * z(col(k)); "
    "end do; z(i) = z(i) - s / d(i); end do",
    f"{_FORWARD}; z = d * z; do i = n, 1, -1; z(i) = z(i) / d(i); do k = ptr(i), mid(i) - 1; "
    "z(col(k)) = z(col(k)) - val(k) * z(i); end do; end do",
)
_START = """
do i = 1, n; do j = 1, n
a(i, j) = sin(real(mod(7 * i * j + {seed} * (i + j), 97)))
if (abs(a(i, j)) < {empty} .or. i == j) a(i, j) = 0
end do; end do
nnz = 0
do i = 1, n
d(i) = 1 + 0.1 * i + 2 * sum(abs(a(i, :))); a(i, i) = d(i); b(i) = cos(real(i * i + {seed})); ptr(i) = nnz + 1
do j = 1, n
if (a(i, j) == 0) cycle
nnz = nnz + 1; row(nnz) = i; col(nnz) = j; val(nnz) = a(i, j)
if (i == j) mid(i) = nnz
end do
end do
ptr(n + 1) = nnz + 1
x = 0; r = b; p = b; q = 0; z = 0; w = 0; rho = 1; alpha = 1; omega = 1; step = 0
"""


class Iteration:
    def __init__(self, dice: Random) -> None:
        self.dice = dice
        self.storage = dice.choice(list(_PRODUCTS))
        self.preconditioner = dice.choice(_PRECONDITIONERS)

    def product(self, y: str, x: str) -> str:
        return _PRODUCTS[self.storage].format(y=y, x=x)

    def dot(self, to: str, x: str, y: str) -> str:
        return self.dice.choice(_DOTS).format(to=to, x=x, y=y)

    def product_and_dot(self, y: str, x: str, to: str) -> str:
        """Sets `to` to the dot product of the other two, where it can in the same loop."""
        if self.storage == "rows" and self.dice.random() < 0.5:
            rows = self.product(y, x).removesuffix("end do")
            return f"{to} = 0; {rows}{to} = {to} + {x}(i) * s; end do"
        return f"{self.product(y, x)}; {self.dot(to, x, y)}"

    def conjugate_gradients(self) -> list[str]:
        return [
            self.preconditioner,
            f"old = rho; {self.dot('rho', 'r', 'z')}",
            "if (step == 1) then; p = z; else; p = z + (rho / old) * p; end if",
            self.product_and_dot("q", "p", "t"),
            "alpha = rho / t; x = x + alpha * p; r = r - alpha * q",
        ]

    def bicgstab(self) -> list[str]:
        return [
            f"old = rho; {self.dot('rho', 'b', 'r')}",
            "if (step > 1) p = r + (rho / old) * (alpha / omega) * (p - omega * q)",
            f"{self.product('q', 'p')}; {self.dot('t', 'b', 'q')}",
            f"alpha = rho / t; z = r - alpha * q; {self.product_and_dot('w', 'z', 'omega')}",
            f"{self.dot('t', 'w', 'w')}; omega = omega / t",
            "x = x + alpha * p + omega * z; r = z - omega * w",
        ]

    def powers(self) -> list[str]:
        norm = self.dice.choice([f"{self.dot('t', 'q', 'q')}; t = sqrt(t)", "t = maxval(abs(q))"])
        return [self.product("q", "p"), norm, "p = q / t; x = p"]

    def corrections(self) -> list[str]:
        return [self.product("q", "x"), "r = b - q", self.preconditioner, "x = x + z / (1 + maxval(d))"]

    def relaxation(self) -> list[str]:
        rows = self.dice.choice(["1, n", "n, 1, -1"])
        return [
            f"do i = {rows}; s = b(i); {_CSR_ROW}; if (col(k) /= i) s = s - val(k) * x(col(k)); end do",
            "x(i) = 1.2 * s / d(i) - 0.2 * x(i); end do",
        ]

    def loop(self) -> list[str]:
        dice = self.dice
        methods = (self.bicgstab, self.powers, self.corrections, self.relaxation)
        method = dice.choice([self.conjugate_gradients, self.conjugate_gradients, *methods])
        body = method() + ["print reals, 'scalars', x(2), sum(x) / n"] * (dice.random() < 0.3)
        head = dice.choice(
            [
                "do step = 1, steps",
                "do while (step < steps .and. abs(rho) < 1e10); step = step + 1",
                "do; if (step == steps) exit; step = step + 1",
            ]
        )
        lines = "; ".join([head, *body, "end do"]).split("; ")
        form = {f"matrices: {method.__name__.replace('_', ' ')}"}
        return [tagged(line, form) if line.startswith(("x =", "x(i) =")) else line for line in lines]

    def subroutine(self, name: str) -> list[str]:
        dice = self.dice
        real = dice.choice(["real", "real", "real(8)"])
        start = _START.format(seed=dice.randint(1, 90), empty=dice.choice([0.5, 0.9, 0.98]))
        statements = [
            "implicit none",
            "character(*), parameter :: reals = '(a, *(es16.8))'",
            f"integer, parameter :: n = {dice.randint(10, 24)}",
            "integer :: ptr(n + 1), mid(n), row(n * n), col(n * n), nnz, i, j, k, step, steps",
            f"{real} :: a(n, n), val(n * n), s, t, rho, old, alpha, omega",
            f"{real}, dimension(n) :: d, b, x, r, p, q, z, w",
            f"steps = {dice.choice([0, 1, 2, 2, 3, 3])} + command_argument_count()",
            *start.strip().replace("; ", "\n").split("\n"),
            *self.loop(),
            "print *, 'integers', step",
            "print reals, 'scalars', x, r",
        ]
        return [f"subroutine {name}()", *_nested(statements), "end subroutine"]


def _nested(statements: list[str]) -> list[str]:
    lines, depth = [], 1
    for statement in statements:
        depth -= statement.startswith(("end ", "else"))
        lines.append("  " * depth + statement)
        depth += statement.split()[0] in ("do", "else") or statement.endswith("then")
    return lines
