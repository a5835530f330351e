"""The C++ helpers of the generated combines, by name. Each may use only those that precede it."""

DAG_HELPERS = frozendict(
    m_Operands="""\
namespace {
template <typename LHS, typename RHS> struct OperandPair_match {
  bool Swap;
  LHS L;
  RHS R;

  template <typename Context> bool match(const Context &Ctx, SDValue V) {
    return L.match(Ctx, V.getOperand(Swap)) &&
           R.match(Ctx, V.getOperand(!Swap));
  }
};
} // namespace

/// Matches the first two operands, swapped if \\p Swap. \\p L is matched first.
template <typename LHS, typename RHS>
static auto m_Operands(bool Swap, const LHS &L, const RHS &R) {
  return OperandPair_match<LHS, RHS>{Swap, L, R};
}
""",
    m_Ordered="""\
/// Matches one operand order of a commutative node. A matcher such as m_Add
/// does not try the second order when a later condition rejects the first.
template <typename LHS, typename RHS>
static auto m_Ordered(bool Swap, unsigned Opcode, const LHS &L, const RHS &R) {
  return m_AllOf(m_Opc(Opcode), m_Operands(Swap, L, R));
}
""",
    m_OrderedCarry="""\
/// Matches one order of the addends of an ISD::UADDO_CARRY.
template <typename LHS, typename RHS, typename CarryIn>
static auto m_OrderedCarry(bool Swap, const LHS &L, const RHS &R,
                           const CarryIn &C) {
  return m_AllOf(m_Ordered(Swap, ISD::UADDO_CARRY, L, R),
                 m_Node(ISD::UADDO_CARRY, m_Value(), m_Value(), C));
}
""",
    m_OrderedICmp="""\
/// Matches `L CC R` on integers, written with swapped operands if \\p Swap.
template <typename LHS, typename RHS>
static auto m_OrderedICmp(bool Swap, ISD::CondCode CC, const LHS &L,
                          const RHS &R) {
  if (Swap)
    CC = ISD::getSetCCSwappedOperands(CC);
  return m_AllOf(m_SetCC(m_IntegerVT(), m_Value(), m_SpecificCondCode(CC)),
                 m_Operands(Swap, L, R));
}
""",
    m_ICmp="""\
/// Matches `L CC R` on integers, in either operand order.
template <typename LHS, typename RHS>
static auto m_ICmp(ISD::CondCode CC, const LHS &L, const RHS &R) {
  return m_AnyOf(m_OrderedICmp(false, CC, L, R), m_OrderedICmp(true, CC, L, R));
}
""",
    m_DeferredResult="""\
namespace {
struct DeferredResult_match {
  const SDValue &Bound;
  unsigned ResNo;

  template <typename Context> bool match(const Context &, SDValue V) {
    return V == Bound.getValue(ResNo);
  }
};
} // namespace

/// Matches result \\p ResNo of a node that the same pattern binds earlier.
static DeferredResult_match m_DeferredResult(const SDValue &V, unsigned ResNo) {
  return {V, ResNo};
}
""",
    m_Flags="""\
namespace {
struct Flags_match {
  SDNodeFlags Required;

  template <typename Context> bool match(const Context &, SDValue V) {
    return (V->getFlags() & Required) == Required;
  }
};
} // namespace

/// Matches \\p P on a node that has at least the flags \\p Required.
template <typename Pattern>
static auto m_Flags(SDNodeFlags Required, const Pattern &P) {
  return m_AllOf(P, Flags_match{Required});
}
""",
    hasExtraFlags="""\
/// An analysis assumes that flags hold, which a proof without them does not.
static bool hasExtraFlags(SDValue V, unsigned Allowed = SDNodeFlags::None) {
  unsigned Extra = SDNodeFlags::PoisonGeneratingFlags & ~Allowed;
  return !((V->getFlags() & Extra) == SDNodeFlags());
}
""",
    dropExtraFlags="""\
/// A reused node may be poison only where it is poison in the proof.
static void dropExtraFlags(SDValue V, unsigned Allowed = SDNodeFlags::None) {
  V->dropFlags(SDNodeFlags::PoisonGeneratingFlags & ~Allowed);
}
""",
    isUsedOnlyBy="""\
static bool isUsedOnlyBy(SDValue V, ArrayRef<SDNode *> Users) {
  return all_of(V->uses(), [&](SDUse &U) {
    return U.get() != V || is_contained(Users, U.getUser());
  });
}
""",
    getSetCCResultType="""\
static EVT getSetCCResultType(SelectionDAG &DAG, EVT VT) {
  return DAG.getTargetLoweringInfo().getSetCCResultType(DAG.getDataLayout(),
                                                        *DAG.getContext(), VT);
}
""",
    dependsOn="""\
/// Whether replacing \\p Old by \\p New would make no progress, or a cycle. That
/// can happen when getNode returns an existing node.
static bool dependsOn(SDValue New, SDValue Old) {
  return New == Old || New->hasPredecessor(Old.getNode());
}
""",
    replaceValues="""\
/// Replaces the first value of each pair by the second, and returns the
/// SDValue(N, 0) that tells the combiner so. \\p N may have been deleted by then.
/// Replaces nothing and returns SDValue() if a cycle could result.
static SDValue replaceValues(SelectionDAG &DAG, SDNode *N,
                             ArrayRef<std::pair<SDValue, SDValue>> Pairs) {
  SmallVector<std::pair<SDValue, SDValue>> Changes;
  for (auto [Old, New] : Pairs) {
    if (Old == New || !Old->hasAnyUseOfValue(Old.getResNo()))
      continue;
    Changes.emplace_back(Old, New);
    for (const auto &Earlier : Changes)
      if (dependsOn(Earlier.second, Old))
        return SDValue();
  }
  if (Changes.empty())
    return SDValue();

  // A replacement can merge its users with other nodes. Handles follow those.
  SDValue Done(N, 0);
  std::list<HandleSDNode> From, To;
  for (auto [Old, New] : reverse(Changes)) {
    From.emplace_back(Old);
    To.emplace_back(New);
  }
  for (auto [OldHandle, NewHandle] : zip(From, To)) {
    SDValue Old = OldHandle.getValue();
    DAG.ReplaceAllUsesOfValueWith(Old, NewHandle.getValue());
    if (Old->use_empty())
      DAG.RemoveDeadNode(Old.getNode());
  }
  return Done;
}
""",
)
