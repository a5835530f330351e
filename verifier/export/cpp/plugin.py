"""Assembles rules.cpp: one function for each rule, and the pass plugin `verified-rules` that applies them."""

from collections.abc import Sequence
from dataclasses import replace

from verifier.export.cpp.fold import emit_fold
from verifier.export.cpp.ir_helpers import IR_HELPERS
from verifier.export.cpp.line_wrapping import wrap_statement
from verifier.export.cpp.support import select_helpers
from verifier.export.cpp.syntax import NameTable
from verifier.export.source_file import SourceExport, emit_rule_functions
from verifier.verification.proved_rule import ProvedRule

INCLUDES = """\
#include "llvm/ADT/PostOrderIterator.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/Analysis/ConstantFolding.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/ConstantRange.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Plugins/PassPlugin.h"
#include "llvm/Support/KnownBits.h"
#include "llvm/Transforms/Utils/Local.h"
"""

_PROLOGUE = f"""\
//===- rules.cpp - Folds generated from verified rules --------------------===//
//
// Written by `verify export --format cpp` for LLVM 22. To build and run:
//
//   clang++-22 -shared -fPIC $(llvm-config-22 --cxxflags) rules.cpp -o rules.so
//   opt-22 -load-pass-plugin=./rules.so -passes=verified-rules -S input.ll
//
// A fold returns null if it does not apply, and otherwise the value that
// replaces I, or I if it has made the replacements itself. Builder must insert
// before I, and SQ must have a dominator tree and I as its context.
//
//===----------------------------------------------------------------------===//

{INCLUDES}
using namespace llvm;
using namespace llvm::PatternMatch;

#define DEBUG_TYPE "verified-rules"

"""

_TABLE_START = """\
namespace {
struct Fold {
  unsigned Opcode;
  Value *(*Apply)(Instruction &, IRBuilderBase &, const SimplifyQuery &);
  StringLiteral Name;
};
} // namespace

#define FOLD(OPCODE, NAME) {Instruction::OPCODE, NAME, #NAME}

/// The folds, in the order in which they are tried.
static constexpr std::initializer_list<Fold> AllFolds = {
"""

_PASS = """\
};

namespace {
class VerifiedRulesPass : public PassInfoMixin<VerifiedRulesPass> {
  DenseMap<unsigned, SmallVector<const Fold *>> FoldsByOpcode;

  const Fold *applyFirstFold(Instruction &I, const SimplifyQuery &SQ,
                             OptimizationRemarkEmitter &ORE, bool &Changed);

public:
  /// Enables the folds in \\p Names, or all folds if \\p Names is empty.
  explicit VerifiedRulesPass(ArrayRef<StringRef> Names) {
    for (const Fold &F : AllFolds)
      if (Names.empty() || is_contained(Names, F.Name))
        FoldsByOpcode[F.Opcode].push_back(&F);
  }

  PreservedAnalyses run(Function &F, FunctionAnalysisManager &AM);
};
} // namespace

/// Returns the fold that made progress on \\p I, or null.
const Fold *VerifiedRulesPass::applyFirstFold(Instruction &I,
                                              const SimplifyQuery &SQ,
                                              OptimizationRemarkEmitter &ORE,
                                              bool &Changed) {
  for (const Fold *F : FoldsByOpcode[I.getOpcode()]) {
    IRBuilder<> Builder(&I);
    Value *V = F->Apply(I, Builder, SQ.getWithInstruction(&I));
    if (!V)
      continue;
    Changed = true;
    auto *NewI = dyn_cast<Instruction>(V);
    if (NewI && NewI->use_empty() && NewI != &I && NewI->isIdenticalTo(&I) &&
        NewI->getNextNode() == &I) {
      NewI->eraseFromParent(); // The fold would apply to its own result.
      continue;
    }
    ORE.emit([&] {
      return OptimizationRemark(DEBUG_TYPE, F->Name, &I)
             << "applied " << F->Name << " in " << I.getFunction()->getName();
    });
    if (V != &I) {
      if (NewI && !NewI->hasName())
        NewI->takeName(&I);
      I.replaceAllUsesWith(V);
    }
    return F;
  }
  return nullptr;
}

/// Erases dead instructions, so that use counts are accurate.
static bool eraseDeadInstructions(ArrayRef<BasicBlock *> Blocks) {
  bool Changed = false;
  for (BasicBlock *BB : reverse(Blocks))
    for (Instruction &I : make_early_inc_range(reverse(*BB)))
      if (isInstructionTriviallyDead(&I)) {
        salvageDebugInfo(I);
        I.eraseFromParent();
        Changed = true;
      }
  return Changed;
}

PreservedAnalyses VerifiedRulesPass::run(Function &F,
                                         FunctionAnalysisManager &AM) {
  // Every call in such a function needs the attribute too.
  if (F.hasFnAttribute(Attribute::StrictFP))
    return PreservedAnalyses::all();

  auto &ORE = AM.getResult<OptimizationRemarkEmitterAnalysis>(F);
  const SimplifyQuery SQ(F.getDataLayout(),
                         &AM.getResult<DominatorTreeAnalysis>(F),
                         &AM.getResult<AssumptionAnalysis>(F));
  ReversePostOrderTraversal<Function *> RPOT(&F);
  SmallVector<BasicBlock *> Blocks(RPOT.begin(), RPOT.end());
  uint64_t RemainingFolds = 1000 + 100 * uint64_t(F.getInstructionCount());
  bool Changed = false;
  for (bool MadeProgress = true; MadeProgress && RemainingFolds;) {
    MadeProgress = false;
    Changed |= eraseDeadInstructions(Blocks);
    SmallVector<WeakVH> Worklist;
    for (BasicBlock *BB : Blocks)
      append_range(Worklist, make_pointer_range(*BB));
    for (Value *V : Worklist) {
      auto *I = cast_or_null<Instruction>(V);
      if (!I || I->use_empty())
        continue;
      if (Constant *C = ConstantFoldInstruction(I, SQ.DL)) {
        I->replaceAllUsesWith(C);
      } else if (const Fold *Applied = applyFirstFold(*I, SQ, ORE, Changed)) {
        if (--RemainingFolds == 0) {
          F.getContext().emitError("verified-rules does not terminate on " +
                                   F.getName() + ": the last fold was " +
                                   Applied->Name);
          break;
        }
      } else {
        continue;
      }
      MadeProgress = Changed = true;
      RecursivelyDeleteTriviallyDeadInstructions(I);
    }
  }
  if (!Changed)
    return PreservedAnalyses::all();
  return PreservedAnalyses().preserveSet<CFGAnalyses>();
}

/// Parses `verified-rules`, or `verified-rules<foldA;foldB>` for some folds.
static bool parsePipeline(StringRef Text, FunctionPassManager &FPM,
                          ArrayRef<PassBuilder::PipelineElement>) {
  if (!PassBuilder::checkParametrizedPassName(Text, DEBUG_TYPE))
    return false;
  SmallVector<StringRef> Names;
  Text.consume_front(DEBUG_TYPE);
  Text.trim("<>").split(Names, ';', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  for (StringRef Name : Names)
    if (none_of(AllFolds, [&](const Fold &F) { return F.Name == Name; }))
      reportFatalUsageError("verified-rules has no fold named " + Name);
  FPM.addPass(VerifiedRulesPass(Names));
  return true;
}

extern "C" LLVM_ATTRIBUTE_WEAK PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, DEBUG_TYPE, LLVM_VERSION_STRING,
          [](PassBuilder &PB) {
            PB.registerPipelineParsingCallback(parsePipeline);
          }};
}
"""


def export_plugin(proved_rules: Sequence[ProvedRule]) -> SourceExport:
    functions, opcodes = emit_rule_functions(proved_rules, NameTable(), "fold", emit_fold)
    table_lines = [
        f"{line}\n"
        for proved, name in functions.function_names.items()
        for line in wrap_statement(f"FOLD({opcodes[proved]}, {name}),", 4)
    ]
    code = functions.text
    text = "".join([_PROLOGUE, select_helpers(code, IR_HELPERS), code, _TABLE_START, *table_lines, _PASS])
    return replace(functions, text=text)
