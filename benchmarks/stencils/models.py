"""The model programs of the tests at realistic tile sizes: scalar code's share, and the gain over -O0."""

import support

from stencils.runs import emulated, row, table

# 2D grids get tiles of about 16 x 16 on 6 x 6 PEs, and 3D grids one column of about 128 levels on 8 x 8 PEs.
SIZES = {
    "advect_cshift_cfl.f90": {"nx = 18, ny = 13": "nx = 96, ny = 96"},
    "box27.f90": {"n1 = 11, n2 = 8, n3 = 9": "n1 = 8, n2 = 8, n3 = 128"},
    "cg_matrix_free.f90": {"m = 14, n = 10": "m = 94, n = 94"},
    "conduction_f77.f": {"IM=12, JM=9, KM=7": "IM=8, JM=8, KM=128"},
    "fdtd3d_derived_type.f90": {"box, 9, 6, 5": "box, 7, 7, 127"},
    "hdiff_flux_limiter.f90": {"ie = 15, je = 12, ke = 5": "ie = 12, je = 12, ke = 128"},
    "heat2d_pointer_swap.f90": {"'17 12 7 0.8'": "'94 94 7 0.0001'"},
    "jacobi3d_converge.f90": {"nx = 10, ny = 8, nz = 7": "nx = 6, ny = 6, nz = 126"},
    "reaction_diffusion_where.f90": {"nx = 15, ny = 12": "nx = 94, ny = 94"},
    "shallow_water_staggered.f90": {"nx = 16, ny = 11": "nx = 94, ny = 94"},
    "sor_red_black.f90": {"nx = 17, ny = 12": "nx = 94, ny = 94"},
    "tracer_slopes_mask.f90": {"nlon = 14, nlat = 11, nlev = 6": "nlon = 8, nlat = 8, nlev = 128"},
    "vertical_thomas.f90": {"ni = 9, nj = 7, nk = 18": "ni = 8, nj = 8, nk = 128"},
    "wave_source_receiver.f90": {"nx = 19, nz = 14": "nx = 88, nz = 88"},
}


def report(names: list[str] | None = None) -> None:
    table(
        "Model programs on WSE-3, whole runs", "Program", "PEs", "Cycles", "In scalar code", "Gain over `-O0`"
    )
    for name in names or SIZES:
        is_3d = any(size.count("=") == 3 or size.startswith("box") for size in SIZES[name].values())
        case, options = support.CASES / "models" / name, () if is_3d else ("--fabric", "6x6")
        tuned, plain = (emulated(case, *options, *more, changes=SIZES[name]) for more in ((), ("-O0",)))
        share, gain = tuned["scalar_cycles"] / tuned["cycles"], plain["cycles"] / tuned["cycles"]
        row(case.stem, "{} x {}".format(*tuned["pes"]), tuned["cycles"], f"{share:.0%}", f"{gain:.2f}")
