"""`f2wse run`."""

import typer

from f2wse.cli import options as o


def run(
    context: typer.Context,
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
    """Translate, build with $FC, and run. Arguments after `--` go to the program."""
    from f2wse.host.build import become_program
    from f2wse.host.toolchain import require_tools
    from f2wse.host.translator import translate_files

    options = o.gather(
        includes, defines, arch, fabric, precision, sizes, device, cmaddr, appliance, strict, level
    )
    settings = o.run_settings(options, device_given=device is not None)
    require_tools(settings)
    translation = translate_files(files, output, options)
    o.show(translation)
    become_program(translation, settings, context.obj)
