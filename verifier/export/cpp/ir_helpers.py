"""The static C++ helpers of the folds on LLVM IR, by name. A file has only those that it uses."""

IR_HELPERS = frozendict(
    m_DeferredInst="""\
/// Like m_Deferred, which would bind an `Instruction *` to a temporary.
static deferredval_ty<Instruction> m_DeferredInst(Instruction *const &I) {
  return I;
}
""",
    m_DeferredConstant="""\
namespace {
template <typename APTy> struct DeferredConstant_match {
  const APTy *const &Expected;

  static APInt getBits(const APInt &C) { return C; }
  static APInt getBits(const APFloat &C) { return C.bitcastToAPInt(); }

  bool match(Value *V) const {
    const APTy *Actual;
    return ap_match<APTy>(Actual, /*AllowPoison=*/false).match(V) &&
           APInt::isSameValue(getBits(*Actual), getBits(*Expected));
  }
};
} // namespace

/// Matches the constant that an earlier part of the pattern bound to \\p C.
template <typename APTy>
static DeferredConstant_match<APTy> m_DeferredConstant(const APTy *const &C) {
  return {C};
}
""",
    m_InOrder="""\
namespace {
template <typename PatternTy> struct InOrder_match {
  bool Swap;
  PatternTy P;

  bool match(Value *V) const {
    return P.match(V) && P.L.match(cast<User>(V)->getOperand(Swap)) &&
           P.R.match(cast<User>(V)->getOperand(!Swap));
  }
};
} // namespace

/// Restricts the commutative pattern \\p P to one operand order. PatternMatch
/// does not backtrack, so a loop over \\p Swap tries both.
template <typename PatternTy>
static InOrder_match<PatternTy> m_InOrder(bool Swap, const PatternTy &P) {
  return {Swap, P};
}
""",
    willNotOverflowSignedMul="""\
/// computeOverflowForSignedMul counts only sign bits, so this also uses ranges.
static bool willNotOverflowSignedMul(const Value *LHS, const Value *RHS,
                                     const SimplifyQuery &SQ) {
  auto GetRange = [&](const Value *V) {
    return ConstantRange::fromKnownBits(computeKnownBits(V, SQ), true);
  };
  return computeOverflowForSignedMul(LHS, RHS, SQ) ==
             OverflowResult::NeverOverflows ||
         ConstantRange::makeGuaranteedNoWrapRegion(
             Instruction::Mul, GetRange(RHS),
             OverflowingBinaryOperator::NoSignedWrap)
             .contains(GetRange(LHS));
}
""",
    hasPoisonArg="""\
/// Returns true if \\p I is a call whose second argument can add poison.
static bool hasPoisonArg(Instruction *I) {
  return match(I, m_Intrinsic<Intrinsic::abs>(m_Value(), m_One())) ||
         match(I, m_Intrinsic<Intrinsic::ctlz>(m_Value(), m_One())) ||
         match(I, m_Intrinsic<Intrinsic::cttz>(m_Value(), m_One()));
}
""",
    dropAnnotations="""\
/// Drops the flags, attributes and metadata of an instruction that the
/// replacement reuses. The proof covers only the flags that the rule names.
static void dropAnnotations(Instruction *I, bool KeepPoisonArg = false) {
  I->clearSubclassOptionalData();
  I->dropUnknownNonDebugMetadata();
  if (auto *Call = dyn_cast<CallInst>(I))
    Call->setAttributes(AttributeList());
  if (!KeepPoisonArg && hasPoisonArg(I))
    I->setOperand(1, ConstantInt::getFalse(I->getContext()));
}
""",
    hasExtraAnnotations="""\
/// Returns true if \\p I may be poison where the rule's instruction, which has
/// \\p NumFlags flags, is not. An analysis of \\p I would assume too much.
static bool hasExtraAnnotations(Instruction *I, int NumFlags) {
  auto *Call = dyn_cast<CallInst>(I);
  return popcount(I->getRawSubclassOptionalData()) + hasPoisonArg(I) >
             NumFlags ||
         I->hasPoisonGeneratingMetadata() ||
         (Call && !Call->getAttributes().isEmpty());
}
""",
    computeResultKnownBits="""\
/// Like computeKnownBits, but also evaluates a comparison, a count of zeros, or
/// any operation whose operands are fully known.
static KnownBits computeResultKnownBits(Instruction *I,
                                        const SimplifyQuery &SQ) {
  auto *Call = dyn_cast<CallInst>(I);
  SmallVector<KnownBits, 3> Ops;
  SmallVector<Constant *, 4> Constants;
  for (Value *Op : Call ? Call->args() : I->operands()) {
    if (!Op->getType()->isIntOrIntVectorTy())
      return computeKnownBits(I, SQ);
    const KnownBits &Known = Ops.emplace_back(computeKnownBits(Op, SQ));
    if (Known.isConstant())
      Constants.push_back(ConstantInt::get(Op->getType(), Known.getConstant()));
  }
  // The known bits of the operand of a freeze do not hold if it is poison.
  if (Constants.size() == Ops.size() && !isa<FreezeInst>(I)) {
    if (Call)
      Constants.push_back(Call->getCalledFunction());
    Constant *Folded = ConstantFoldInstOperands(I, Constants, SQ.DL);
    const APInt *C;
    if (Folded && match(Folded, m_APInt(C)))
      return KnownBits::makeConstant(*C);
  }

  std::optional<unsigned> Result;
  if (auto *Cmp = dyn_cast<ICmpInst>(I))
    Result = ICmpInst::compare(Ops[0], Ops[1], Cmp->getPredicate());
  else if (match(I, m_Intrinsic<Intrinsic::ctlz>()) &&
           Ops[0].countMinLeadingZeros() == Ops[0].countMaxLeadingZeros())
    Result = Ops[0].countMinLeadingZeros();
  else if (match(I, m_Intrinsic<Intrinsic::cttz>()) &&
           Ops[0].countMinTrailingZeros() == Ops[0].countMaxTrailingZeros())
    Result = Ops[0].countMinTrailingZeros();
  if (!Result)
    return computeKnownBits(I, SQ);
  unsigned BitWidth = I->getType()->getScalarSizeInBits();
  return KnownBits::makeConstant(APInt(BitWidth, *Result));
}
""",
    freezeIfMaybeUndef="""\
/// Each use of undef may see another value, and the replacement needs one.
static Value *freezeIfMaybeUndef(Value *V, IRBuilderBase &Builder) {
  return isGuaranteedNotToBeUndef(V) ? V : Builder.CreateFreeze(V);
}
""",
    createSameSignICmp="""\
static Value *createSameSignICmp(CmpInst::Predicate Pred, Value *LHS,
                                 Value *RHS, IRBuilderBase &Builder) {
  auto *Cmp = new ICmpInst(Pred, LHS, RHS);
  Cmp->setSameSign();
  return Builder.Insert(Cmp);
}
""",
    isOnlyUsedBy="""\
static bool isOnlyUsedBy(Value *V, ArrayRef<Instruction *> Users) {
  return all_of(V->users(), [&](User *U) { return is_contained(Users, U); });
}
""",
    mayRepeatWithout="""\
/// Returns true if \\p I may execute twice with no execution of \\p Def between.
static bool mayRepeatWithout(Instruction *I, Instruction *Def) {
  BasicBlock *BB = I->getParent();
  if (BB == Def->getParent() || succ_empty(BB))
    return false;
  SmallVector<BasicBlock *> Worklist(successors(BB));
  SmallPtrSet<BasicBlock *, 1> Excluded = {Def->getParent()};
  return isPotentiallyReachableFromMany(Worklist, BB, &Excluded);
}
""",
    findDominator="""\
/// Returns the one of \\p Insts that dominates the others, or null.
static Instruction *findDominator(ArrayRef<Instruction *> Insts,
                                  const DominatorTree &DT) {
  for (Instruction *I : Insts)
    if (all_of(Insts, [&](auto *J) { return I == J || DT.dominates(I, J); }))
      return I;
  return nullptr;
}
""",
    isOnlyExtracted="""\
static bool isOnlyExtracted(Instruction *Aggregate) {
  return all_of(Aggregate->users(), IsaPred<ExtractValueInst>);
}
""",
    countResultUses="""\
/// Counts the uses of element \\p Index of \\p Aggregate. A use of the whole
/// aggregate counts as several.
static unsigned countResultUses(Instruction *Aggregate, unsigned Index) {
  unsigned NumUses = 0;
  for (User *U : Aggregate->users()) {
    auto *Extract = dyn_cast<ExtractValueInst>(U);
    if (!Extract)
      NumUses += 2;
    else if (Extract->getIndices()[0] == Index)
      NumUses += Extract->getNumUses();
  }
  return NumUses;
}
""",
    replaceResult="""\
/// Replaces each extractvalue of element \\p Index of \\p Aggregate by \\p V.
static void replaceResult(Instruction *Aggregate, unsigned Index, Value *V) {
  for (User *U : Aggregate->users())
    if (U != V && cast<ExtractValueInst>(U)->getIndices()[0] == Index)
      U->replaceAllUsesWith(V);
}
""",
    hasElementType="""\
static bool hasElementType(Type *Ty, ArrayRef<Type::TypeID> IDs) {
  return is_contained(IDs, Ty->getScalarType()->getTypeID());
}
""",
    hasIEEEDenormals="""\
/// Floating-point rules are proved only in this denormal mode.
static bool hasIEEEDenormals(const Instruction &I) {
  const Function *F = I.getFunction();
  return F->getDenormalMode(APFloat::IEEEsingle()) == DenormalMode::getIEEE() &&
         F->getDenormalMode(APFloat::IEEEdouble()) == DenormalMode::getIEEE();
}
""",
    makeAPFloat="""\
static APFloat makeAPFloat(Type *Ty, double V) {
  return cast<ConstantFP>(ConstantFP::get(Ty->getScalarType(), V))->getValue();
}
""",
    canonicalizeNaN="""\
/// Arithmetic on the constants of a rule returns only the positive quiet NaN.
static APFloat canonicalizeNaN(const APFloat &V) {
  return V.isNaN() ? APFloat::getQNaN(V.getSemantics()) : V;
}
""",
    makeFastMathFlags="""\
static FastMathFlags makeFastMathFlags(
    std::initializer_list<void (FastMathFlags::*)(bool)> Setters) {
  FastMathFlags FMF;
  for (auto Setter : Setters)
    (FMF.*Setter)(true);
  return FMF;
}
""",
    restrictFastMathFlags="""\
/// The other users of a matched instruction must see a result that the proof
/// considers, so it keeps only the flags in \\p FMF.
static void restrictFastMathFlags(Instruction *I, FastMathFlags FMF) {
  I->setMetadata(LLVMContext::MD_fpmath, nullptr);
  if (isa<FPMathOperator>(I))
    I->copyFastMathFlags(I->getFastMathFlags() & FMF);
}
""",
)
