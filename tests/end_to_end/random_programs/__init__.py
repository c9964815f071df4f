"""Random stencil programs, and the check that gfortran and both devices agree on them.

Every program is valid, in bounds and well conditioned by construction. Not every one can be offloaded.
The writer is built up in layers, each a subclass of the one before:

    grid.py         the dice, the grid and its subscripts
    edges.py        expressions that every allowed order of operations gets exactly right
    expressions.py  expressions of any magnitude, which may differ by rounding
    statements.py   nests, array statements, boundaries, reductions, control, output and timers
    kinds.py        real(8) and mixed kinds
    procedures.py   COMMON, optional arguments, and call-outs that reallocate
    storage.py      pools, records, buffers, the place of an extreme, and located boundaries
    switches.py     settings that only a run knows, and tiles
    structure.py    submodules, classes, remapped pointers, calls without source, long steps and two loops
    levels.py       restriction, prolongation and V-cycles
    program.py      declarations, first values and output

matrices.py is no layer: it writes a subroutine of its own, with an iteration over a matrix.
"""
