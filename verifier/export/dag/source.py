"""Assembles rules.cpp: one combine for each rule, and for each stage a function that tries them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from verifier.export.cpp.line_wrapping import wrap_statement
from verifier.export.cpp.support import select_helpers
from verifier.export.cpp.syntax import NameTable
from verifier.export.dag.combine import emit_combine
from verifier.export.dag.helpers import DAG_HELPERS
from verifier.export.source_file import SourceExport, emit_rule_functions
from verifier.verification.proved_rule import ProvedRule

_PROLOGUE = """\
//===- rules.cpp - DAG combines generated from verified rules -------------===//
//
// Written by `verify export --format dag` for LLVM 22. Call it from a target's
// PerformDAGCombine, for the opcodes of the switch at the end of this file:
//
//   if (SDValue V = applyCombineRules(N, DCI.DAG, !DCI.isBeforeLegalizeOps()))
//     return V;
//
// As in DAGCombiner, a combine returns SDValue() if it does not apply, and
// otherwise the value that replaces N, or SDValue(N, 0) if it has made the
// replacements itself. In the last case N may have been deleted.
//
//===----------------------------------------------------------------------===//

#include "llvm/CodeGen/SDPatternMatch.h"
#include "llvm/CodeGen/SelectionDAG.h"
#include "llvm/CodeGen/TargetLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/ConstantRange.h"
#include "llvm/Support/KnownBits.h"
#include <list>

using namespace llvm;
using namespace llvm::SDPatternMatch;

"""


def _format_dispatcher(name: str, functions_by_opcode: Mapping[str, Sequence[str]]) -> Iterator[str]:
    yield "/// Applies the first combine that matches \\p N, in the order of the rules."
    yield from wrap_statement(f"SDValue {name}(SDNode *N, SelectionDAG &DAG, bool LegalOperations) {{", 0)
    yield "  switch (N->getOpcode()) {"
    for opcode, functions in functions_by_opcode.items():
        yield f"  case {opcode}:"
        for function in functions:
            yield from wrap_statement(f"if (SDValue V = {function}(N, DAG, LegalOperations))", 4)
            yield "      return V;"
        yield "    break;"
    yield from ("  }", "  return SDValue();", "}", "")


def export_combines(proved_rules: Sequence[ProvedRule]) -> SourceExport:
    """The rules of different stages may undo each other, so each stage has its own dispatcher."""
    names = NameTable()
    combines, opcodes = emit_rule_functions(proved_rules, names, "combine", emit_combine)
    stages: dict[str, dict[str, list[str]]] = {"combine": {}}
    for proved, name in combines.function_names.items():
        for stage in proved.rule.stages:
            stages.setdefault(stage, {}).setdefault(opcodes[proved], []).append(name)
    code = combines.text
    dispatchers = [
        line
        for stage, functions in stages.items()
        for line in _format_dispatcher(names.create_function_name("apply", f"{stage} rules"), functions)
    ]
    return replace(
        combines, text=_PROLOGUE + select_helpers(code, DAG_HELPERS) + code + "\n".join(dispatchers)
    )
