"""The options of the AMDGPU commands. They are not in `common`, so other commands do not import the back end."""

from typing import Annotated

import typer

from verifier.amdgpu.subtarget import CPUS

CpuOption = Annotated[
    str, typer.Option(metavar="CPU", help=f"One of {', '.join(CPUS)}. Default: the functions' target-cpu.")
]
AssemblyCpuOption = Annotated[
    str,
    typer.Option(
        metavar="CPU",
        help="From gfx600 to gfx1201, or an alias. Default: the assembly's target id, then target-cpu.",
    ),
]
TripleOption = Annotated[
    str, typer.Option(metavar="TRIPLE", help="Default: the module's, then amdgcn-amd-amdpal.")
]
AssemblyTripleOption = Annotated[
    str, typer.Option(metavar="TRIPLE", help="Default: the assembly's, the module's, then amdgcn-amd-amdpal.")
]
