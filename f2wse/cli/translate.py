"""`f2wse translate`."""

from f2wse.cli import options as o


def translate(
    files: o.Files,
    output: o.Output = o.DEFAULT_OUTPUT,
    includes: o.Includes = None,
    defines: o.Defines = None,
    arch: o.Arch = o.ArchName.wse3,
    fabric: o.Fabric = None,
    precision: o.Precision = None,
    sizes: o.Sizes = None,
    device: o.Device = None,
    cmaddr: o.Cmaddr = None,
    appliance: o.Appliance = None,
    strict: o.Strict = False,
    level: o.Level = 1,
) -> None:
    """Translate Fortran files into an output folder with CSL, host code and a Makefile."""
    from f2wse.host.translator import translate_files

    options = o.gather(
        includes, defines, arch, fabric, precision, sizes, device, cmaddr, appliance, strict, level
    )
    o.show(translate_files(files, output, options))
