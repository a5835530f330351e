"""Rewrites `invoke`, `landingpad` and `resume` as calls and branches, which `symexec.exceptions` executes."""

import re
from functools import lru_cache

from verifier.ir.instructions import CallInst
from verifier.ir.parser.cursor import NAME
from verifier.symexec.exceptions import LANDING_PAD_PREFIX, RESUME, UNWINDS
from verifier.verification.functions.execution import Side
from verifier.verification.functions.pairing import FunctionReference, ModuleSource

_ATTACHMENTS = r"((?:, ![-\w.$\\]+ !\d+)*)$"
_INVOKE = re.compile(
    rf"^(  (?:%{NAME} = )?)invoke (.*)\n +to label (%{NAME}) unwind label (%{NAME}){_ATTACHMENTS}",
    re.MULTILINE,
)
_LANDING_PAD = re.compile(
    rf"^(  %{NAME} = )landingpad (.*)((?:\n {{10}}.*?)+){_ATTACHMENTS}(?!\n {{10}})", re.MULTILINE
)
_RESUME = re.compile(rf"^  resume (.*?){_ATTACHMENTS}", re.MULTILINE)
#: The number of instructions that the lowering adds with a call to each function.
_ADDED_COUNTS = frozendict({UNWINDS: 2, RESUME: 1})


def _lower_invoke(found: re.Match[str]) -> str:
    head, call, normal_block, unwind_block, attachments = found.groups()
    condition = f'%"unwinds.{found.start()}"'
    return (
        f"{head}call {call}{attachments}\n"
        f"  {condition} = call i1 @{UNWINDS}()\n"
        f"  br i1 {condition}, label {unwind_block}, label {normal_block}"
    )


def _lower_landing_pad(found: re.Match[str]) -> str:
    head, type, lines, attachments = found.groups()
    clauses = [line.strip().partition(" ") for line in lines.split("\n")[1:]]
    name = LANDING_PAD_PREFIX + ".".join(keyword for keyword, _, _ in clauses) + '"'
    return f"{head}call {type} @{name}({', '.join(value for _, _, value in clauses if value)}){attachments}"


def _lower_text(text: str) -> str:
    text = _LANDING_PAD.sub(_lower_landing_pad, _INVOKE.sub(_lower_invoke, text))
    return _RESUME.sub(rf"  call void @{RESUME}(\1)\2\n  unreachable", text)


@lru_cache(maxsize=4)
def _lower_module(module_source: ModuleSource) -> ModuleSource:
    return module_source.map_canonical_text(_lower_text)


def lower_exceptions(side: Side) -> Side:
    """`side` with a new function, whose instructions keep their positions in the input."""
    module_source = _lower_module(side.module_source)
    header = FunctionReference(module_source, side.function.name).get_header()
    function, added_count = module_source.module.copy_function(header), 0
    for instruction in function.list_instructions():
        instruction.origin -= added_count
        added_count += (
            _ADDED_COUNTS.get(instruction.callee_name, 0) if isinstance(instruction, CallInst) else 0
        )
    return Side(function, module_source)
