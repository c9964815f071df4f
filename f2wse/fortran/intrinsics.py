"""Intrinsic procedures and modules, as gfortran has them."""

import sys
from functools import reduce

from f2wse.fortran.flags import Rules
from f2wse.fortran.operations import (
    REAL_FUNCTIONS,
    apply,
    common_type,
    constant,
    convert,
    integer,
    literal,
    make,
)
from f2wse.fortran.tree import (
    CHARACTER,
    DOUBLE,
    INTEGER,
    LOGICAL,
    REAL,
    Base,
    Constructor,
    Designator,
    Expr,
    Intrinsic,
    Literal,
    Opaque,
    Type,
)

MODULES = {
    "iso_fortran_env": {
        **{"real32": 4, "real64": 8, "real128": 16, "int8": 1, "int16": 2, "int32": 4, "int64": 8},
        **{"input_unit": 5, "output_unit": 6, "error_unit": 0, "iostat_end": -1, "iostat_eor": -2},
    },
    "iso_c_binding": {
        **{"c_float": 4, "c_double": 8, "c_int": 4, "c_short": 2, "c_long": 8, "c_long_long": 8},
        "c_char": 1,
        **{"c_int8_t": 1, "c_int16_t": 2, "c_int32_t": 4, "c_int64_t": 8, "c_size_t": 8, "c_bool": 1},
    },
}

# Libraries whose source is usually absent, with the prefixes of all that they declare.
LIBRARY_PREFIXES = {
    "iso_fortran_env": ("compiler_", "iostat_", "atomic_", "stat_", "real_kinds", "integer_kinds"),
    "iso_c_binding": ("c_",),
    **dict.fromkeys(("ieee_arithmetic", "ieee_exceptions", "ieee_features"), ("ieee_",)),
    **dict.fromkeys(("mpi", "mpi_f08", "mpif.h"), ("mpi_", "pmpi_")),
    **dict.fromkeys(("omp_lib", "omp_lib_kinds", "omp_lib.h"), ("omp_", "openmp_")),
    **dict.fromkeys(("netcdf", "netcdf.inc"), ("nf90_", "nf_")),
    "openacc": ("acc_", "openacc_"),
    "hdf5": ("h5", "hid_t", "hsize_t", "size_t"),
}

SUBROUTINES = frozenset(
    """abort alarm backtrace chdir chmod cpu_time ctime date_and_time dtime etime execute_command_line exit
    fdate fget fgetc flush fput fputc free fseek fstat ftell gerror get_command get_command_argument
    get_environment_variable getarg getcwd getenv getlog gmtime hostnm idate itime kill link lstat ltime
    move_alloc mvbits perror random_init random_number random_seed rename second signal sleep srand stat
    symlnk system system_clock ttynam umask unlink""".split()  # noqa: SIM905
)

# Functions that are not modelled. They are listed since they win over an external of the same name.
_OTHERS = frozenset(
    """access achar acosd adjustl adjustr aimag amax0 amin0 and asind atan2d atand besj0 besj1 besjn besy0
    besy1 besyn bessel_j0 bessel_j1 bessel_jn bessel_y0 bessel_y1 bessel_yn bge bgt bit_size ble blt btest
    cabs ccos cexp char chdir clog cmplx command_argument_count complex conjg cosd cotan csin csqrt ctime
    dcmplx dconjg digits dimag dprod dreal dshiftl dshiftr dtime erfc_scaled etime exponent extends_type_of
    fdate findloc fnum fraction getcwd getgid getpid getuid hostnm iachar iall iany iargc ibclr ibits ibset
    ichar ierrno imag index int2 int8 iparity irand is_contiguous is_iostat_end is_iostat_eor isatty ishft
    ishftc leadz len len_trim lgamma lge lgt lle llt lnblnk loc log_gamma logical long lshift malloc
    maskl maskr max1 maxexponent mclock merge_bits min1 minexponent nearest new_line
    not null or pack parity popcnt poppar precision product radix ran rand range rank realpart repeat
    rrspacing rshift same_type_as scale scan secnds second selected_char_kind set_exponent shifta shiftl
    shiftr short sind sizeof spacing stat storage_size system tand time time8 trailz transfer
    trim unpack verify xor""".split()  # noqa: SIM905
)

IEEE_TESTS = ("ieee_is_nan", "ieee_is_finite")  # those of the module ieee_arithmetic that are modelled

_SPECIFIC = {
    **{f"d{name}": name for name in (*REAL_FUNCTIONS, "abs", "sign", "mod", "dim") if name != "hypot"},
    **{"alog": "log", "alog10": "log10", "amod": "mod", "iabs": "abs", "isign": "sign", "idim": "dim"},
    **{"amax1": "max", "dmax1": "max", "max0": "max", "amin1": "min", "dmin1": "min", "min0": "min"},
    **{"float": "sngl", "dfloat": "dble", "ifix": "int", "idint": "int", "idnint": "nint"},
    **{"dint": "aint", "dnint": "anint"},
}

_DUMMIES = {
    **dict.fromkeys(REAL_FUNCTIONS, "x"),
    **dict.fromkeys(("huge", "tiny", "epsilon", "kind", "isnan", *IEEE_TESTS), "x"),
    **dict.fromkeys(("real", "int", "nint", "floor", "ceiling", "aint", "anint"), "a kind?"),
    **dict.fromkeys(("abs", "dble", "sngl", "present"), "a"),
    **dict.fromkeys(("mod", "modulo"), "a p"),
    **dict.fromkeys(("dim", "hypot"), "x y"),
    **dict.fromkeys(("iand", "ior", "ieor"), "i j"),
    **dict.fromkeys(("sum", "maxval", "minval", "maxloc", "minloc"), "array dim? mask?"),
    **dict.fromkeys(("size", "lbound", "ubound"), "array dim? kind?"),
    **dict.fromkeys(("any", "all", "count"), "mask dim?"),
    **{"atan2": "y x", "sign": "a b", "merge": "tsource fsource mask", "norm2": "x", "shape": "source"},
    "btest": "i pos",
    **{"dot_product": "vector_a vector_b", "cshift": "array shift dim?", "spread": "source dim ncopies"},
    **{"eoshift": "array shift boundary? dim?", "reshape": "source shape", "allocated": "array"},
    **{"matmul": "matrix_a matrix_b", "transpose": "matrix"},
    **{"associated": "pointer", "selected_real_kind": "p? r?", "selected_int_kind": "r"},
}
_LIMITS = {
    "huge": {4: 3.4028234663852886e38, 8: sys.float_info.max},
    "tiny": {4: 2.0**-126, 8: sys.float_info.min},
    "epsilon": {4: 2.0**-23, 8: sys.float_info.epsilon},
}

_NO_FLAGS = Rules()

Argument = tuple[str | None, Expr]  # with its keyword


def is_function(name: str) -> bool:
    is_modelled = name in _DUMMIES or name in _SPECIFIC or name in ("min", "max")
    return (is_modelled and name not in IEEE_TESTS) or name in _OTHERS


def arranged(dummies: list[str], args: list[Argument]) -> list[Expr | None] | None:
    """The arguments in the dummies' order, or None if they do not fit."""
    placed: list[Expr | None] = [None] * len(dummies)
    for position, (keyword, value) in enumerate(args):
        if (keyword not in dummies) if keyword else position >= len(dummies):
            return None
        placed[dummies.index(keyword) if keyword else position] = value
    return placed


def call(name: str, args: list[Argument], rules: Rules = _NO_FLAGS) -> Expr:
    values = tuple(value for _, value in args)
    generic = _SPECIFIC.get(name, name)
    result = None
    if generic in ("min", "max"):
        if len(values) > 1 and all(value.type.is_number for value in values):
            result = reduce(lambda a, b: apply(generic, a, b), values)
    elif generic in _DUMMIES:
        dummies = _DUMMIES[generic].split()
        if dummies[1:] == ["dim?", "mask?"] and len(args) == 2 and values[1].type.base == "logical":
            args = [args[0], (args[1][0] or "mask", values[1])]
        placed = arranged([dummy.rstrip("?") for dummy in dummies], args)
        if placed and all(arg or dummy.endswith("?") for dummy, arg in zip(dummies, placed, strict=True)):
            whole = Type("integer", rules.kinds.integer)
            result = _constant(generic, placed, whole) or _elemental(generic, placed, rules)
            result = result or _whole(generic, placed, whole)
    elif name == "trim" and len(values) == 1 and values[0].type.base == "character":
        result = make("trim", values, CHARACTER)
    elif name in ("ichar", "iachar") and len(values) == 1 and values[0].type.base == "character":
        result = make(name, values, Type("integer", rules.kinds.integer))
    elif name in ("command_argument_count", "iargc"):
        result = Opaque(f"the intrinsic {name}", values, Type("integer", rules.kinds.integer), intrinsic=name)
    return result or Opaque(f"the intrinsic {name}", values, intrinsic=name)


def _constant(name: str, args: list[Expr | None], whole: Type) -> Expr | None:
    """`whole` is the default integer."""
    first = args[0]
    if name in ("selected_real_kind", "selected_int_kind"):
        wanted = [constant(arg) if arg else 0 for arg in args]
        reals = {4: (6, 37), 8: (15, 307), 10: (18, 4931), 16: (33, 4931)}
        integers = {1: (2,), 2: (4,), 4: (9,), 8: (18,), 16: (38,)}
        for kind, offered in (reals if "real" in name else integers).items():
            if all(w is not None and w <= o for w, o in zip(wanted, offered, strict=True)):
                return Literal(kind, whole)
    elif first and name == "kind" and first.type.base not in ("unknown", "derived"):
        return Literal(first.type.kind, whole)
    elif first and name == "huge" and first.type.base == "integer":
        return Literal(2 ** (8 * first.type.kind - 1) - 1, first.type)
    elif first and name in _LIMITS and first.type in (REAL, DOUBLE):
        return Literal(_LIMITS[name][first.type.kind], first.type)
    elif name == "shape" and isinstance(first, Designator) and first.rank and len(first.parts) == 1:
        ends = [(constant(e.low) if e.low else 1, constant(e.high)) for e in first.root.shape]
        counts = [Literal(max(b - a + 1, 0), whole) for a, b in ends if a is not None and b is not None]
        if len(counts) == len(ends) and not first.parts[0].subscripts:
            return Constructor(tuple(counts), (len(counts),), whole, 1)
    elif name == "reshape" and (source := elements(first)) and (shape := elements(args[1])):
        extents = tuple(constant(item) or 0 for item in shape.items)
        if reduce(lambda a, b: a * b, extents) == len(source.items):
            return Constructor(source.items, extents, source.type, len(extents))
    return None


def elements(expr: Expr | None) -> Constructor | None:
    """The elements of a constructor or of a whole constant array."""
    if isinstance(expr, Designator) and len(expr.parts) == 1 and expr.root.has("parameter"):
        expr = None if expr.parts[0].subscripts else expr.root.value
    return expr if isinstance(expr, Constructor) else None


def _elemental(name: str, placed: list[Expr | None], rules: Rules) -> Expr | None:
    args, kinds = [arg for arg in placed if arg], rules.kinds
    if name == "merge":
        fits = args[2].type.base == "logical" and args[0].type == args[1].type
        return apply("select", args[2], *args[:2]) if fits and args[0].type.base != "derived" else None
    if not args or not all(arg.type.is_number for arg in args):
        return None
    first = args[0]
    if name in ("dble", "sngl"):
        return convert(first, Type("real", kinds.double if name == "dble" else kinds.real))
    if _DUMMIES[name] == "a kind?":
        base: Base = "real" if name in ("real", "aint", "anint") else "integer"
        default = first.type.kind if name in ("aint", "anint") else kinds.default(base)
        kind = constant(args[1]) if args[1:] else default
        if kind is None:
            return None
        type = Type(base, kind)
        return convert(first, type) if name in ("real", "int") else make(name, (first,), type)
    if name in ("isnan", "ieee_is_nan"):
        return apply("ne", first, first)
    if name == "ieee_is_finite":
        huge = _constant("huge", [first], INTEGER)
        return huge and apply("le", apply("abs", first), huge)
    if name == "btest":
        bit = constant(args[1])
        mask = literal(2**bit, first.type) if bit is not None and 0 <= bit < 64 else None
        return mask and apply("ne", apply("iand", first, mask), integer(0))
    if name == "dim":
        difference = apply("sub", *args)
        zero = convert(integer(0), difference.type)
        if difference.type.base == "real":  # unlike MAX, it keeps a NaN
            return apply("select", apply("le", difference, zero), zero, difference)
        return apply("max", difference, zero)
    if name == "sign" and first.type.base == "real" and not rules.signed_zero:
        return apply("select", apply("eq", args[1], integer(0)), apply("abs", first), apply("sign", *args))
    if name in (*REAL_FUNCTIONS, "abs", "sign", "mod", "modulo", "iand", "ior", "ieor"):
        return apply(name, *args)
    return None


def _whole(name: str, args: list[Expr | None], whole: Type) -> Expr | None:
    """Inquiries and transformational functions."""
    first = args[0]
    if first is None:
        return None
    type, rank = first.type, first.rank
    match name:
        case "present" | "allocated" | "associated":
            type, rank = LOGICAL, 0
        case "size" | "lbound" | "ubound" | "shape":
            kind = constant(args[2]) if name != "shape" and args[2] else whole.kind
            if kind is None:
                return None
            type, rank = Type("integer", kind), int(name == "shape" or (name != "size" and not args[1]))
            if name == "size" and not args[1] and (known := elements(first)):
                return Literal(len(known.items), type)
        case "sum" | "maxval" | "minval" | "any" | "all" | "count":
            type, rank = whole if name == "count" else type, max(rank - 1, 0) if args[1] else 0
        case "maxloc" | "minloc" if first.type.is_number:
            type, rank = whole, max(rank - 1, 0) if args[1] else 1
        case "dot_product" if args[1] and first.type.is_number and args[1].type.is_number:
            return _whole("sum", [apply("mul", first, args[1]), None, None], whole)
        case "norm2" if first.type.base == "real":
            rank = 0
        case "spread":
            rank += 1
        case "matmul" if args[1] and first.type.is_number and args[1].type.is_number:
            type, rank = common_type(first, args[1]), rank + args[1].rank - 2
        case "cshift" | "eoshift" | "transpose":
            pass
        case _:
            return None
    return Intrinsic(name, tuple(args), type, rank)
