"""The one table of the codes that end f2wse's messages. The tables of docs/diagnostics.md come from it."""

from enum import StrEnum, unique
from typing import Self


class Topic(StrEnum):
    """The values are headings of the page."""

    HOST = "A loop stays on the host"
    INPUT = "Input"
    OUTPUT = "Output and build"
    RUN = "While the program runs"
    CHECK = "`check` and `explain`"
    PORT = "`port`"


@unique
class Code(StrEnum):
    """Each row is the code as it is printed, where it is met most, what it means, and what to do about it."""

    topic: Topic
    meaning: str
    advice: str

    def __new__(cls, text: str, topic: Topic = Topic.HOST, meaning: str = "", advice: str = "") -> Self:
        code = str.__new__(cls, text)
        code._value_, code.topic, code.meaning, code.advice = text, topic, meaning, advice
        return code

    ALIAS = (
        "alias",
        Topic.HOST,
        "Two names may reach the same memory, through a pointer, EQUIVALENCE or COMMON",
        "Use one name for the array inside the loop, or pass it to a procedure as a plain array.",
    )
    ALLOCATION = (
        "allocation",
        Topic.HOST,
        "An array is allocated, freed or moved in a way that is more than a swap. At run time it is an "
        "error: a procedure whose source f2wse was not given has allocated an array of the region anew",
        "Allocate the array once, before the loop.",
    )
    AXES = (
        "axes",
        Topic.HOST,
        "Arrays are used with their dimensions in different orders",
        "Use the loop counters in the same order in every subscript list, or transpose a copy before the "
        "loop.",
    )
    BAD_SIZE = (
        "bad-size",
        Topic.HOST,
        "A bound overflows, or divides by zero",
        "Check the sizes, and those given with --set.",
    )
    BOUNDS = (
        "bounds",
        Topic.HOST,
        "Loop or array bounds change inside the loop, or cannot be told",
        "Loop over fixed bounds, and put the condition that varies in an IF inside.",
    )
    CALL = (
        "call",
        Topic.HOST,
        "A procedure cannot be inlined",
        "Give f2wse the procedure's source, or move the call out of the loops over the grid.",
    )
    COMPILER_FLAG = (
        "compiler-flag",
        Topic.HOST,
        "A flag in `FFLAGS` asks for something that only the host can do, such as a trap or a thread's own "
        "copy of a variable",
        "Translate and build without that flag, or change the line that the message names.",
    )
    DIFFERENT_BOUNDS = (
        "different-bounds",
        Topic.HOST,
        "Arrays that take each other's place have different bounds",
        "Give them the same bounds.",
    )
    DIRECTIVE = (
        "directive",
        Topic.HOST,
        "`!$f2wse host` keeps the loop there. As an error: a directive is unknown, or cannot be obeyed",
        "Remove the directive if the loop should move.",
    )
    DOES_NOT_FIT = (
        "does-not-fit",
        Topic.HOST,
        "The arrays, or the code itself, need more than the PEs' memory",
        "Allow more PEs with --fabric, shorten the columns, or split the loop so that each part uses fewer "
        "arrays. Under `--precision single`, real(8) takes half the room.",
    )
    FAILED_CHECK = (
        "failed-check",
        Topic.HOST,
        "A condition that the region needs is false for these sizes",
        "Check the sizes, and those given with --set.",
    )
    HIDDEN = (
        "hidden",
        Topic.HOST,
        "The code around the loop cannot reach a private or saved variable",
        "Pass the variable as an argument, or make it public in a module.",
    )
    HOST_STATEMENT = (
        "host-statement",
        Topic.HOST,
        "I/O or another statement of the host's stands among the loops over the grid",
        "Move the statement out of the loops over the grid; between them it becomes a call-out.",
    )
    IEEE = (
        "ieee",
        Topic.HOST,
        "The program reads the IEEE exception flags in or after the loop, or sets a rounding, halting or "
        "underflow mode for it. The device has neither",
        "Test the values with `abs(x) <= huge(x)` or `ieee_is_finite`, and change modes after the loop.",
    )
    JUMP = (
        "jump",
        Topic.HOST,
        "A GO TO, EXIT or RETURN has no structured equivalent",
        "Write it as an IF block, or set a flag and leave after the loops over the grid.",
    )
    LIMIT = (
        "limit",
        Topic.HOST,
        "A formula, the inlined code or the search is too large. As an error: the input is past a "
        "[limit](commands.md#limits)",
        "Split the statement or the loop into smaller ones.",
    )
    OUT_OF_BOUNDS = (
        "out-of-bounds",
        Topic.HOST,
        "A subscript leaves its array's bounds, at the known sizes or at any",
        "Correct the loop's bounds; `gfortran -fcheck=bounds` shows the access.",
    )
    OVERWRITES_INPUT = (
        "overwrites-input",
        Topic.HOST,
        "A matrix product is stored into one of its operands",
        "Store the product in another array.",
    )
    PRECISION = (
        "precision",
        Topic.HOST,
        "The loop computes in real(8), and `--precision host` was given",
        "Leave that option out.",
    )
    RANK = (
        "rank",
        Topic.HOST,
        "The grid needs more than three axes, or a dimension's bounds are not known",
        "Declare the bounds, and give a short dimension its length with --set.",
    )
    RECURRENCE = (
        "recurrence",
        Topic.HOST,
        "A point needs a value that the same nest has just stored, in a way that leaves PEs nothing to do "
        "side by side: it comes from far away or through a scalar, or the grid is a single line",
        "Line solves and Gauss-Seidel sweeps are offloaded if new values come only from near neighbours. "
        "Read any other from a copy made before the nest, or compute it from the counters.",
    )
    RESERVED_NAME = (
        "reserved-name",
        Topic.HOST,
        "The region would be named like a part of the output folder",
        "Rename the procedure.",
    )
    SHAPE = (
        "shape",
        Topic.HOST,
        "Arrays that are combined differ in shape. At run time: an array has another shape than declared",
        "Make the shapes agree.",
    )
    SPLICE = (
        "splice",
        Topic.HOST,
        "There is no place to put the calls to the device",
        "Drop the PURE prefix, or give each loop a last statement of its own.",
    )
    SUBSCRIPT = (
        "subscript",
        Topic.HOST,
        "A subscript is not a loop counter plus a fixed offset",
        "Write each subscript as a counter plus a constant; gather through an index array before the loop.",
    )
    SWAPPED_VIEW = (
        "swapped-view",
        Topic.HOST,
        "Arrays are both swapped and chosen by an index",
        "Use either a time-level index or a swap for these arrays.",
    )
    TABLE = (
        "table",
        Topic.HOST,
        "An array that does not lie on the grid is too large for every PE to hold, or is shifted",
        "Index it by the grid's counters or by the step, or make it smaller.",
    )
    TYPE = (
        "type",
        Topic.HOST,
        "The device has only 32-bit reals and integers, and logicals",
        "Use real, integer and logical variables in the loop; split a complex array into two real ones.",
    )
    UNSUPPORTED = (
        "unsupported",
        Topic.HOST,
        "A statement or intrinsic has no counterpart on the device",
        "Write it with plain loops and assignments, or move it out of the loop.",
    )
    CLOSE_CALL = (
        "close-call",
        Topic.HOST,
        "The last digits of real(8) may decide a test, and [the device lacks them](precision.md#thresholds)",
        "Use integers, or move the threshold by half a step.",
    )
    CALL_OUT = (
        "call-out",
        Topic.HOST,
        "A note: the statement runs on the host, [from the device's log or during a pause](call-outs.md). "
        "More than three of a kind have one note for all",
    )
    LINEAR_ALGEBRA = (
        "linear-algebra",
        Topic.HOST,
        "A note: the [products and solves](linear-algebra.md) in the loop are regions of their own",
    )
    NEVER_CALLED = (
        "never-called",
        Topic.HOST,
        "Only in `explain` and `report.json`: nothing in the program calls the procedure, or its region "
        "never comes to the loop",
        "If code that f2wse cannot see calls it, put `!$f2wse offload` before the loop.",
    )
    NO_STENCIL = (
        "no-stencil",
        Topic.HOST,
        "A note: the loop has no work that is worth a device program",
        "If it should move all the same, put `!$f2wse offload` before it.",
    )
    SET_UP = "set-up", Topic.HOST, "A note: the loop runs once, before or after the time loop"

    BAD_SETTING = (
        "bad-setting",
        Topic.INPUT,
        "`--set` names no size, or gives a named constant another value. As a warning: the source gives "
        "that variable another value, or no region depends on it",
        "Use a name that the message or the note `nominal-sizes` lists.",
    )
    CPP = "cpp", Topic.INPUT, "The preprocessor failed", "Give the `-I` and `-D` options of your build."
    CPP_IGNORED = (
        "cpp-ignored",
        Topic.INPUT,
        "A file has `#` lines, but its suffix means no preprocessing",
        "Give `--cpp` if your build has `-cpp`.",
    )
    CYCLE = (
        "cycle",
        Topic.INPUT,
        "Modules or files use each other",
        "Break the cycle; no compiler can order them.",
    )
    BAD_IR = (
        "bad-ir",
        Topic.INPUT,
        "A `.sir` file is not valid stencil IR",
        "Correct it; [ir.md](ir.md) has the rules.",
    )
    DUPLICATE = (
        "duplicate",
        Topic.INPUT,
        "A unit is defined twice, or there are two main programs",
        "Give only the files of one program.",
    )
    FILE = (
        "file",
        Topic.INPUT,
        "A file cannot be read, is not text, or has an unknown suffix",
        "Check the path; give `--free-form` or `--fixed-form`.",
    )
    MISSING_FILE = "missing-file", Topic.INPUT, "A script or a folder does not exist", "Check the path."
    MLIR = (
        "mlir",
        Topic.INPUT,
        "An `.mlir` file is not valid, or has an operation that f2wse does not take",
        "[mlir.md](mlir.md) lists what it takes.",
    )
    NO_PROCEDURE = (
        "no-procedure",
        Topic.INPUT,
        "A region from a `.sir` file has call-outs or linear algebra, so it gets a folder but no procedure",
        "To call it, translate the Fortran that it came from.",
    )
    SAME_NAME = "same-name", Topic.INPUT, "Two files in different folders have one name", "Rename one."
    SYNTAX = (
        "syntax",
        Topic.INPUT,
        "The file is not valid Fortran",
        "Correct it, or give the source form and line length of your build.",
    )
    UNREADABLE = (
        "unreadable",
        Topic.INPUT,
        "gfortran accepts a statement that f2wse cannot read. It and what it touches stay on the host",
        "Nothing, unless a loop that you want is among that.",
    )

    BAD_PATH = "bad-path", Topic.OUTPUT, "A path holds a line break, which make cannot take", "Rename it."
    BUILD_FAILED = (
        "build-failed",
        Topic.OUTPUT,
        "The host program did not build; the compiler's messages come before this",
        "Set `FFLAGS` and `LDLIBS` for the libraries that it uses.",
    )
    HAND_EDIT = (
        "hand-edit",
        Topic.OUTPUT,
        "As a note: your edit of a generated file is kept; a damaged file of a `variant-*` folder is set "
        "aside and made again. As an error: your edit is out of date, or would be bypassed",
        "Move the file away, or delete it to get f2wse's version.",
    )
    INTERNAL_ERROR = (
        "internal-error",
        Topic.OUTPUT,
        "A fault in f2wse. As a warning, the loop stays on the host",
        "Please report it, with the traceback that `F2WSE_DEBUG=1` gives.",
    )
    MISSING_TOOL = (
        "missing-tool",
        Topic.OUTPUT,
        "gfortran, make, the SDK or its client is missing",
        "Install what the message names.",
    )
    NO_MAIN = "no-main", Topic.OUTPUT, "There is no main program to run", "Add its file."
    NOMINAL_SIZES = (
        "nominal-sizes",
        Topic.OUTPUT,
        "The region's folder is for made-up sizes, or holds no CSL yet because none suit; a run compiles "
        "for the real ones",
        "Give `--set` with the names that the note lists, to read or edit the real code.",
    )
    NOTHING_OFFLOADED = (
        "nothing-offloaded",
        Topic.OUTPUT,
        "No loop moved. An error under `--strict`",
        "Run `f2wse explain`.",
    )
    OFFLOADED = "offloaded", Topic.OUTPUT, "A note: the loop became this region"
    OUTPUT_FOLDER = (
        "output-folder",
        Topic.OUTPUT,
        "Something that f2wse did not write is in the way, or it cannot write. At run time, the original "
        "loop runs",
        "Move that, or choose another place.",
    )
    PLACEMENT = (
        "placement",
        Topic.OUTPUT,
        "The emulator uses fewer PEs, with larger tiles; or a smaller plan runs, because the best one did "
        "not link",
        "Give `--fabric` to choose.",
    )

    CSLC_FAILED = (
        "cslc-failed",
        Topic.RUN,
        "The CSL compiler rejected a region. It is an error if you have edited the CSL",
        "Undo your edit; or else please report it.",
    )
    DEVICE_BUSY = (
        "device-busy",
        Topic.RUN,
        "The region was reached from another region's call-out",
        "Keep one of them on the host.",
    )
    DEVICE_FAILED = "device-failed", Topic.RUN, "The device or its script died", "The message has the cause."
    FAULT = (
        "fault",
        Topic.RUN,
        "A check on the device failed, such as that of a subscript",
        "The message names the line.",
    )
    GUARD = (
        "guard",
        Topic.RUN,
        "Something that the translation assumed is false in this run, such as that a dummy is no larger "
        "than its argument",
        "The message names it.",
    )
    LAUNCHER_ERROR = (
        "launcher-error",
        Topic.RUN,
        "The launcher cannot start, or cannot use the output folder. It is an error if an `F2WSE_` variable"
        " has a bad value, or if the launcher is killed while a region is paused",
        "Set `F2WSE_DIR` or `F2WSE_PYTHON` if they have moved.",
    )
    OUT_OF_MEMORY = (
        "out-of-memory",
        Topic.RUN,
        "The machine that runs the program has too little memory for a copy of the arrays",
        "Free some, or use a smaller grid.",
    )
    OVERFLOW = "overflow", Topic.RUN, "A value is too large for the device", "Scale the variable."
    OVERLAP = (
        "overlap",
        Topic.RUN,
        "An array that the loop writes overlaps another in memory",
        "Pass separate arrays.",
    )
    SLOW_EMULATION = (
        "slow-emulation",
        Topic.RUN,
        "A note: the emulator is likely to take a minute or more",
        "Use `--device numpy` for the results alone, and `f2wse explain` for the cycles.",
    )
    STALE_PROGRAM = (
        "stale-program",
        Topic.RUN,
        "The folder was translated again after the program was built. It is an error if another version of "
        "f2wse wrote the program",
        "Translate and build it again.",
    )
    THREADS = (
        "threads",
        Topic.RUN,
        "The region was reached inside an OpenMP parallel region",
        "Call it outside.",
    )
    UNDERFLOW = (
        "underflow",
        Topic.RUN,
        "A result would depend on real(8) values beyond [the range of the device](precision.md#range)",
        "Choose units in which the values are nearer to 1.",
    )
    FEW_DIGITS = (
        "few-digits",
        Topic.RUN,
        "An array has values that are negligible beside its largest, and below the range of the device",
        "If you need their own digits, as for a logarithm, keep the loop on the host.",
    )

    BLAND_INPUT = (
        "bland-input",
        Topic.CHECK,
        "A wrong translation would pass on this input too",
        "Use irregular data, or more steps.",
    )
    CALL_OUT_COST = (
        "call-out-cost",
        Topic.CHECK,
        "Pauses for the host would eat the gain",
        "Print or call less often.",
    )
    CHECK_MISMATCH = (
        "check-mismatch",
        Topic.CHECK,
        "The device differs from the original by more than rounding explains",
        "Undo your edit of the region; or else please report it.",
    )
    CHECK_PRECISION = (
        "check-precision",
        Topic.CHECK,
        "The device differs by more than the tolerance, because it computes with fewer digits",
        "Accept it with `--tolerance`, or keep the loop on the host.",
    )
    COPY_COST = (
        "copy-cost",
        Topic.CHECK,
        "Copying the arrays would eat the gain",
        "Offload the loop around the region, or take more steps.",
    )
    NOT_CHECKED = (
        "not-checked",
        Topic.CHECK,
        "The run did not come to a region. An error if it came to one that never ran to its end on the "
        "device, or if nothing was compared",
        "Use input that reaches it; earlier warnings say why it ran on the host.",
    )
    PROGRAM_FAILED = (
        "program-failed",
        Topic.CHECK,
        "Under `check` or `explain --time-cpu`, the program itself ended with an error",
        "Run it alone first.",
    )
    TAKES_TURNS = (
        "takes-turns",
        Topic.CHECK,
        "Regions alternate that cannot share a program, and the wafer holds one at a time",
        "Offload the loop around them.",
    )

    ALGORITHM = (
        "algorithm",
        Topic.PORT,
        "PSyclone cannot make a PSy layer from the algorithm file",
        "Give the folders with its kernels, and see what PSyclone says.",
    )
    BASIS_FUNCTIONS = (
        "basis-functions",
        Topic.PORT,
        "The kernel needs basis functions of a shape that is not known",
    )
    DEPENDENCE = (
        "dependence",
        Topic.PORT,
        "The kernel writes what another cell reads, or what all columns share",
        "Write into a separate field.",
    )
    DOFMAP = (
        "dofmap",
        Topic.PORT,
        "A field is indexed other than through its own dofmap",
        "Index it as `field(map(df) + k)`.",
    )
    DOMAIN = "domain", Topic.PORT, "The kernel operates on the whole domain, and such kernels are not ported"
    FUNCTION_SPACE = (
        "function-space",
        Topic.PORT,
        "A function space is not known, or the port holds only for some",
        "Name the actual space with `--spaces`.",
    )
    IN_PART = (
        "in-part",
        Topic.PORT,
        "Some precisions, stencil depths, meshes or function spaces stay on the host",
        "The message names them.",
    )
    LOOP_BOUNDS = (
        "loop-bounds",
        Topic.PORT,
        "A loop with a step other than 1 has bounds that depend on the data",
        "Loop over all levels, with an IF inside.",
    )
    MESH = (
        "mesh",
        Topic.PORT,
        "At run time: a replacement has run the original loop, and the message says why",
    )
    MESH_PROPERTIES = (
        "mesh-properties",
        Topic.PORT,
        "The kernel asks for a property of the mesh or the reference element that is not known",
        "Pass it as a field or a scalar.",
    )
    METADATA = (
        "metadata",
        Topic.PORT,
        "The metadata is malformed, or its procedure is not given",
        "Correct it, or add the file.",
    )
    MISMATCH = "mismatch", Topic.PORT, "The port gave other results than the kernel", "Please report it."
    MISSING_MODULE = (
        "missing-module",
        Topic.PORT,
        "The source of a module that the kernel uses is not given",
        "Add its folder.",
    )
    NO_KERNELS = "no-kernels", Topic.PORT, "No type there extends `kernel_type`", "Check the paths."
    NOT_VERIFIED = (
        "not-verified",
        Topic.PORT,
        "The kernel was ported, but the check could not be made, or did not cover every statement",
        "The message says why, and names the statements.",
    )
    OPERATOR = (
        "operator",
        Topic.PORT,
        "The kernel takes a column-wise operator, and such kernels are not ported",
    )
    ROUNDING = (
        "rounding",
        Topic.PORT,
        "Under `--check`, the port differs, and so do its loops when gfortran rounds as the device does",
        "Avoid the cancellation, or keep the kernel on the host.",
    )
    SHARED_DOFS = (
        "shared-dofs",
        Topic.PORT,
        "The kernel reads shared dofs that other cells write, so the order of the cells matters",
        "Only increment or assign such dofs, and read another field.",
    )
    SIGNATURE = (
        "signature",
        Topic.PORT,
        "The procedure's arguments are not those that its metadata implies",
        "Correct one of them.",
    )
    STENCIL = (
        "stencil",
        Topic.PORT,
        "The stencil's shape or depth is not supported. As a note, it gives the depths for which a port "
        "holds",
        "Use a smaller or a listed stencil. Give each depth with `--stencil-depth`.",
    )
    WHILE = (
        "while",
        Topic.PORT,
        "A loop has no count, so columns cannot run it in step",
        "Give it a largest count, and EXIT.",
    )
    WHOLE_FIELD = (
        "whole-field",
        Topic.PORT,
        "The kernel works on a whole field, and not on one column",
        "Translate it with `f2wse` as plain Fortran.",
    )
