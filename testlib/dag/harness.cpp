// Runs the combines of an exported rules.cpp on a real SelectionDAG.
//
// Standard input has one case after another, in this form:
//   case TRIPLE CPU FUNCTION before-legalize|after-legalize
//   NAME[,NAME] TYPE[,TYPE] OPCODE[.FLAG...] OPERAND...    the last is the root
//   outputs NAME...
// OPCODE is an ISD name, `uniform`, `divergent`, `constant` or a condition code.
// Each case prints: fired|unchanged, the number of samples on which an output
// does not refine its original, and the outputs as S-expressions.

#include "rules.cpp"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/CodeGen/FunctionLoweringInfo.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include <deque>
#include <iostream>
#include <random>

namespace harness {

using Combine = SDValue (*)(SDNode *, SelectionDAG &, bool);
const std::map<std::string, Combine> Combines = {
#include "functions.inc"
};

#define OP(Name) {#Name, ISD::Name}
const std::map<std::string, unsigned> Opcodes = {
    OP(ADD), OP(SUB), OP(MUL), OP(AND), OP(OR), OP(XOR), OP(CLMUL), OP(UDIV),
    OP(SDIV), OP(UREM), OP(SREM), OP(SHL), OP(SRL), OP(SRA), OP(FSHL), OP(FSHR),
    OP(UCMP), OP(SCMP), OP(SELECT), OP(FREEZE), OP(UMIN), OP(UMAX), OP(SMIN),
    OP(SMAX), OP(ABS), OP(ZERO_EXTEND), OP(SIGN_EXTEND), OP(ANY_EXTEND),
    OP(TRUNCATE), OP(UADDO), OP(SADDO), OP(USUBO), OP(SSUBO), OP(UMULO),
    OP(SMULO), OP(UADDSAT), OP(USUBSAT), OP(SADDSAT), OP(SSUBSAT), OP(USHLSAT),
    OP(SSHLSAT), OP(CTLZ), OP(CTTZ), OP(CTLZ_ZERO_UNDEF), OP(CTTZ_ZERO_UNDEF),
    OP(CTPOP), OP(BITREVERSE), OP(BSWAP), OP(UADDO_CARRY), OP(USUBO_CARRY),
    OP(MULHU), OP(MULHS), OP(ABDU), OP(ABDS), OP(BUILD_PAIR), OP(UNDEF),
    OP(POISON)};
const std::map<std::string, ISD::CondCode> CondCodes = {
    OP(SETEQ),  OP(SETNE), OP(SETULT), OP(SETULE), OP(SETUGT),
    OP(SETUGE), OP(SETLT), OP(SETLE),  OP(SETGT),  OP(SETGE)};
#define FLAG(Name) {#Name, SDNodeFlags::Name}
const std::map<std::string, unsigned> Flags = {
    FLAG(NoUnsignedWrap), FLAG(NoSignedWrap), FLAG(Exact),
    FLAG(Disjoint),       FLAG(NonNeg),       FLAG(SameSign)};

constexpr unsigned MaxDepth = 100;

/// No value means poison.
using Result = std::optional<APInt>;

/// Evaluates nodes with LLVM's constant folder, in a DAG of its own.
struct Evaluator {
  SelectionDAG &DAG;
  std::map<SDValue, Result> Results;
  bool HasUB = false;

  Result evaluate(SDValue V, unsigned Depth = 0) {
    if (Depth > MaxDepth)
      report_fatal_error("the DAG has a cycle");
    if (!Results.count(V)) {
      Result Value = evaluateNode(V, Depth);
      Results[V] = Value;
    }
    return Results[V];
  }

  APInt getBoolean(bool Value, EVT VT) {
    return DAG.getBoolConstant(Value, SDLoc(), VT, VT)->getAsAPIntVal();
  }

  bool readBoolean(const APInt &Value, EVT VT) {
    if (Value != getBoolean(Value[0], VT))
      report_fatal_error("a boolean violates the target's boolean contents");
    return Value[0];
  }

  /// Whether `Opcode` has another result at twice the width.
  static bool overflows(unsigned Opcode, bool IsSigned, APInt A, APInt B,
                        bool Carry, APInt &Wrapped) {
    unsigned Width = A.getBitWidth(), WideWidth = 2 * Width + 2;
    A = IsSigned ? A.sext(WideWidth) : A.zext(WideWidth);
    B = IsSigned && Opcode != ISD::SHL ? B.sext(WideWidth)
                                       : B.zextOrTrunc(WideWidth);
    APInt Exact = Opcode == ISD::ADD   ? A + B + Carry
                  : Opcode == ISD::SUB ? A - B - Carry
                  : Opcode == ISD::MUL ? A * B
                                       : A.shl(B);
    Wrapped = Exact.trunc(Width);
    return !(IsSigned ? Exact.isSignedIntN(Width) : Exact.isIntN(Width));
  }

  static bool isPoison(SDValue V, const APInt &A, const APInt &B) {
    SDNodeFlags F = V->getFlags();
    unsigned Opcode = V.getOpcode(), Width = V.getValueSizeInBits();
    APInt Wrapped;
    switch (Opcode) {
    case ISD::SRL:
    case ISD::SRA:
    case ISD::USHLSAT:
    case ISD::SSHLSAT:
      return B.uge(Width) || (F.hasExact() && B.ugt(A.countr_zero()));
    case ISD::SHL:
      if (B.uge(Width))
        return true;
      [[fallthrough]];
    case ISD::ADD:
    case ISD::SUB:
    case ISD::MUL:
      return (F.hasNoUnsignedWrap() && overflows(Opcode, 0, A, B, 0, Wrapped)) ||
             (F.hasNoSignedWrap() && overflows(Opcode, 1, A, B, 0, Wrapped));
    case ISD::TRUNCATE:
      return (F.hasNoUnsignedWrap() && !A.isIntN(Width)) ||
             (F.hasNoSignedWrap() && !A.isSignedIntN(Width));
    case ISD::UDIV:
      return F.hasExact() && !A.urem(B).isZero();
    case ISD::SDIV:
      return F.hasExact() && !A.srem(B).isZero();
    case ISD::CTLZ_ZERO_UNDEF:
    case ISD::CTTZ_ZERO_UNDEF:
      return A.isZero();
    }
    return (F.hasDisjoint() && A.intersects(B)) ||
           (F.hasNonNeg() && A.isNegative()) ||
           (F.hasSameSign() && A.isNegative() != B.isNegative());
  }

  Result evaluateNode(SDValue V, unsigned Depth) {
    unsigned Opcode = V.getOpcode(), Width = V.getValueSizeInBits();
    if (auto *C = dyn_cast<ConstantSDNode>(V))
      return C->getAPIntValue();
    if (V.isUndef())
      return Opcode == ISD::POISON ? Result() : APInt::getZero(Width);
    SmallVector<Result> Ops;
    for (SDValue Op : V->op_values())
      if (!isa<CondCodeSDNode>(Op))
        Ops.push_back(evaluate(Op, Depth + 1));
    if (Opcode == ISD::FREEZE)
      return Ops[0].value_or(APInt::getZero(Width));
    if (Opcode == ISD::SELECT && Ops[0])
      return Ops[readBoolean(*Ops[0], V.getOperand(0).getValueType()) ? 1 : 2];
    bool IsSignedDivision = Opcode == ISD::SDIV || Opcode == ISD::SREM;
    if (IsSignedDivision || Opcode == ISD::UDIV || Opcode == ISD::UREM)
      if (!Ops[1] || Ops[1]->isZero() ||
          (IsSignedDivision && Ops[1]->isAllOnes() &&
           (!Ops[0] || Ops[0]->isMinSignedValue()))) {
        HasUB = true;
        return Result();
      }
    if (any_of(Ops, [](const Result &Op) { return !Op; }))
      return Result();
    const APInt &A = *Ops[0], &B = *Ops[Ops.size() > 1];
    if (V->getNumValues() == 2) {
      std::string Name = V->getOperationName();
      unsigned Base = Name[1] == 'a'   ? ISD::ADD
                      : Name[1] == 's' ? ISD::SUB
                                       : ISD::MUL;
      if (Ops.size() == 3 && V.getOperand(2).getValueType() != V->getValueType(1))
        report_fatal_error("the carry-in and the carry-out differ in type");
      bool Carry = Ops.size() == 3 && readBoolean(*Ops[2], V->getValueType(1));
      APInt Wrapped;
      bool Overflow = overflows(Base, Name[0] == 's', A, B, Carry, Wrapped);
      return V.getResNo() ? getBoolean(Overflow, V.getValueType()) : Wrapped;
    }
    if (isPoison(V, A, B))
      return Result();
    if (Opcode == ISD::BUILD_PAIR)
      return B.concat(A);
    if (Opcode == ISD::UCMP || Opcode == ISD::SCMP) {
      bool IsLess = Opcode == ISD::UCMP ? A.ult(B) : A.slt(B);
      return IsLess ? APInt::getAllOnes(Width) : APInt(Width, A != B);
    }
    SmallVector<SDValue> Constants;
    for (auto [Index, Op] : enumerate(Ops))
      Constants.push_back(
          DAG.getConstant(*Op, SDLoc(), V.getOperand(Index).getValueType()));
    if (Opcode == ISD::SETCC)
      Constants.push_back(
          DAG.getCondCode(cast<CondCodeSDNode>(V.getOperand(2))->get()));
    SDValue Folded = DAG.getNode(Opcode, SDLoc(), V.getValueType(), Constants);
    if (!isa<ConstantSDNode>(Folded))
      report_fatal_error(Twine("cannot fold ") + V->getOperationName());
    return Folded->getAsAPIntVal();
  }
};

std::string formatValue(SDValue V, const std::map<SDValue, std::string> &Inputs) {
  if (Inputs.count(V))
    return Inputs.at(V);
  std::string Text = V->getOperationName();
  if (isa<CondCodeSDNode>(V))
    return Text;
  if (auto *C = dyn_cast<ConstantSDNode>(V))
    return toString(C->getAPIntValue(), 10, false) + ":" +
           V.getValueType().getEVTString();
  if (V->getNumValues() > 1)
    Text += "#" + utostr(V.getResNo());
  for (auto [Name, Flag] : Flags)
    if ((V->getFlags() & Flag) == Flag)
      Text += "." + Name;
  Text += ":" + V.getValueType().getEVTString();
  for (SDValue Op : V->op_values())
    Text += " " + formatValue(Op, Inputs);
  return "(" + Text + ")";
}

APInt sampleValue(unsigned Width, std::mt19937_64 &Random) {
  APInt Offset = APInt(64, Random() % 5 - 2).sextOrTrunc(Width);
  switch (Random() % 4) {
  case 0:
    return Offset;
  case 1:
    return APInt::getSignMask(Width) + Offset;
  case 2:
    return APInt::getOneBitSet(Width, Random() % Width) + Offset;
  }
  return APInt(128, {Random(), Random()}).zextOrTrunc(Width);
}

SmallVector<std::string> splitText(StringRef Text, char Separator) {
  SmallVector<StringRef> Parts;
  Text.split(Parts, Separator, -1, false);
  return SmallVector<std::string>(Parts.begin(), Parts.end());
}

EVT parseType(LLVMContext &Context, const std::string &Name) {
  if (Name == "f32" || Name == "v2i32")
    return Name == "f32" ? MVT::f32 : MVT::v2i32;
  return EVT::getIntegerVT(Context, std::stoi(Name.substr(1)));
}

/// Returns false, and prints nothing, if the combine fires and \p SampleCount is
/// 0. Most cases do not fire, and need no evaluation.
bool runCase(TargetMachine &TM, Combine Apply, bool IsLegalized,
             ArrayRef<std::string> Lines, unsigned SampleCount) {
  LLVMContext Context;
  Module M("harness", Context);
  M.setDataLayout(TM.createDataLayout());
  Function *F = Function::Create(FunctionType::get(Type::getVoidTy(Context), false),
                                 Function::ExternalLinkage, "f", M);
  MachineModuleInfo MMI(&TM);
  MachineFunction &MF = MMI.getOrCreateMachineFunction(*F);
  OptimizationRemarkEmitter ORE(F);
  FunctionLoweringInfo FLI;
  FLI.MF = &MF;
  SelectionDAG DAG(TM, CodeGenOptLevel::Default), Folder(TM, CodeGenOptLevel::Default);
  for (SelectionDAG *Graph : {&DAG, &Folder}) {
    Graph->init(MF, ORE, nullptr, nullptr, nullptr, nullptr, nullptr, MMI, nullptr);
    Graph->setFunctionLoweringInfo(&FLI);
  }
  const TargetLowering &TLI = DAG.getTargetLoweringInfo();

  std::map<std::string, SDValue> Values;
  std::map<SDValue, std::string> InputNames;
  std::deque<HandleSDNode> Outputs;
  SmallVector<SDValue> Inputs;
  SDValue Root;
  SDLoc DL;
  for (const std::string &Line : Lines) {
    SmallVector<std::string> Words = splitText(Line, ' ');
    if (Words[0] == "outputs") {
      for (const std::string &Name : drop_begin(Words))
        Outputs.emplace_back(Values.at(Name));
      break;
    }
    SmallVector<EVT> Types;
    for (const std::string &Name : splitText(Words[1], ','))
      Types.push_back(parseType(Context, Name));
    SmallVector<std::string> Parts = splitText(Words[2], '.');
    if (Parts[0] == "uniform" || Parts[0] == "divergent") {
      MVT RegisterVT = TLI.getRegisterType(Context, MVT::i32);
      Register Reg = MF.getRegInfo().createVirtualRegister(
          TLI.getRegClassFor(RegisterVT, Parts[0] == "divergent"));
      Root = DAG.getCopyFromReg(DAG.getEntryNode(), DL, Reg, Types[0]);
      InputNames[Root] = Words[0];
      Inputs.push_back(Root);
    } else if (Parts[0] == "constant") {
      Root = DAG.getConstant(APInt(Types[0].getSizeInBits(), Words[3], 10), DL, Types[0]);
    } else {
      SmallVector<SDValue> Ops;
      for (const std::string &Name : drop_begin(Words, 3))
        Ops.push_back(Values.at(Name));
      unsigned Mask = 0;
      for (const std::string &Name : drop_begin(Parts))
        Mask |= Flags.at(Name);
      bool IsCompare = CondCodes.count(Parts[0]);
      if (IsCompare)
        Ops.push_back(DAG.getCondCode(CondCodes.at(Parts[0])));
      Root = DAG.getNode(IsCompare ? ISD::SETCC : Opcodes.at(Parts[0]), DL,
                         DAG.getVTList(Types), Ops, Mask);
    }
    SmallVector<std::string> Names = splitText(Words[0], ',');
    for (auto [Index, Name] : enumerate(Names))
      Values[Name] = Names.size() == 1                      ? Root
                     : Root.getOpcode() == ISD::MERGE_VALUES ? Root.getOperand(Index)
                                                             : Root.getValue(Index);
  }

  // The evaluator supports only scalar integers.
  bool IsEvaluable = all_of(Inputs, [](SDValue V) { return V.getValueType().isScalarInteger(); });
  auto EvaluateOutputs = [&] {
    std::mt19937_64 Random(1);
    std::vector<std::pair<bool, std::vector<Result>>> Samples;
    for (unsigned Index = 0; IsEvaluable && Index < SampleCount; ++Index) {
      Evaluator E{Folder, {}};
      for (SDValue Input : Inputs)
        E.Results[Input] = sampleValue(Input.getValueSizeInBits(), Random);
      std::vector<Result> Results;
      for (HandleSDNode &Output : Outputs)
        Results.push_back(E.evaluate(Output.getValue()));
      Samples.emplace_back(E.HasUB, Results);
    }
    return Samples;
  };
  // These keep the inputs allocated, through a node that does not count as a use of their values.
  std::deque<HandleSDNode> InputChains;
  for (SDValue Input : Inputs)
    InputChains.emplace_back(Input.getValue(1));
  auto Expected = EvaluateOutputs();

  // Apply the result as DAGCombiner::Run does.
  DAG.NewNodesMustHaveLegalTypes = IsLegalized;
  SDNode *N = Root.getNode();
  SDValue Replacement = Apply(N, DAG, IsLegalized);
  if (Replacement && !SampleCount)
    return false;
  if (Replacement && Replacement.getNode() != N) {
    if (N->getNumValues() != 1 || Replacement.getValueType() != N->getValueType(0))
      report_fatal_error("the replacement has another type than the root");
    DAG.ReplaceAllUsesWith(SDValue(N, 0), Replacement);
  }

  unsigned MismatchCount = 0;
  if (Replacement)
    for (auto [Before, After] : zip(Expected, EvaluateOutputs())) {
      bool Refines = !After.first;
      for (auto [Old, New] : zip(Before.second, After.second))
        Refines &= !Old || (New && New->getBitWidth() == Old->getBitWidth() && *New == *Old);
      MismatchCount += !Before.first && !Refines;
    }
  outs() << (Replacement ? "fired" : "unchanged") << '\t' << MismatchCount;
  for (HandleSDNode &Output : Outputs)
    outs() << '\t' << formatValue(Output.getValue(), InputNames);
  outs() << '\n';
  outs().flush();
  return true;
}

} // namespace harness

int main() {
  InitializeAllTargetInfos();
  InitializeAllTargets();
  InitializeAllTargetMCs();
  std::map<std::string, std::unique_ptr<TargetMachine>> Machines;
  for (std::string Line; std::getline(std::cin, Line);) {
    SmallVector<std::string> Words = harness::splitText(Line, ' ');
    std::unique_ptr<TargetMachine> &TM = Machines[Words[1] + " " + Words[2]];
    if (!TM) {
      std::string Error;
      Triple TT(Words[1]);
      const Target *T = TargetRegistry::lookupTarget(TT, Error);
      if (!T)
        report_fatal_error(Twine(Error));
      TM.reset(T->createTargetMachine(TT, Words[2], "", TargetOptions(), std::nullopt));
    }
    std::vector<std::string> Lines;
    while (!StringRef(Line).starts_with("outputs") && std::getline(std::cin, Line))
      Lines.push_back(Line);
    for (unsigned SampleCount : {0, 200})
      if (harness::runCase(*TM, harness::Combines.at(Words[3]),
                           Words[4] == "after-legalize", Lines, SampleCount))
        break;
  }
}
