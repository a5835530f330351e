"""Names of LLVM and Alive that rules cannot use. They are reported as unsupported, and never as typos."""

import re

_OPCODE = (
    r"llvm\.(amdgcn|vector|experimental|masked|vp|x86|aarch64|riscv)\..+|(llvm\.)?("
    r"addrspacecast|ptrtoaddr|switch|indirectbr|invoke|callbr|resume|landingpad|atomicrmw|cmpxchg|fence|va_arg"
    r"|assume|expect|trap|is\.constant|objectsize|ptrmask|mem(cpy|move|set)|[su](mul|div)\.fix(\.sat)?"
    r"|fabs|fma|fmuladd|sqrt|a?(sin|cos|tan)h?|powi?|(ld|fr)?exp(2|10)?|log(2|10)?|floor|ceil|l*rint|l*round(even)?"
    r"|(min|max)(num|imum(num)?)|copysign|canonicalize|fpto[su]i\.sat|is\.fpclass"
    r"|rot[lr]|mulh[su]|avg(floor|ceil)[su]|setcc|[su]divrem|[su]mul_lohi|(add|sub)[ce]|f(min|max)(num)?"
    r")(\.v?\d*[if]\d+)*"
)
_FUNCTION = (
    r"is(NegatedPowerOf2|AllOnes(Value)?|Zero|One(Value)?|NullValue|(Non)?Negative|(Non|Strictly)Positive"
    r"|(Min|Max)(Signed)?Value|(Signed)?IntN|SubsetOf|Splat|Sign(Bit)?(Set|Clear)|OneBitSet|SameValue|Aligned"
    r"|ShiftedMask_(32|64)|Mask_(32|64)|PowerOf2_(32|64)|SignBitCheck|FreeToInvert|ImpliedCondition"
    r"|Known(Positive|Negation|Inversion|NonEqual|ToBeAPowerOfTwo|Never(NaN|Infinity))|GuaranteedNotToBe\w+)"
    r"|count(Leading|Trailing)Ones|count[lr]_(zero|one)|count(Min|Max)\w+|(exact|ceil|nearest)?[lL]ogBase2"
    r"|get((Active|Significant|MinSigned|NumSign)Bits|BitWidth|[SZ]ExtValue|(Low|High)BitsSet|SignMask|AllOnes"
    r"|(Signed)?(Min|Max)Value|OneBitSet|Zero)|[sz]extOrTrunc|SExtOrTrunc|byteSwap|reverseBits|rot[lr]|intersects"
    r"|[su](add|sub|mul|div|shl)_(ov|sat)|[su][lg][te]|eq|ne|fsh[lr]|abd[su]|mulh[su]|sqrt|bswap"
    r"|computeKnownBits|ComputeMaxSignificantBits|computeOverflowFor\w+|CannotBe\w+|hasN(Uses\w*|[SU]W)"
    r"|hasNo(Un)?[sS]ignedWrap|has(NoInf|NoNaN|NSZ|OneUser)|isExact|fp\w+|[su]itofp"
)
_FLAG = r"nusw|inbounds|fast|nnan|ninf|nsz|arcp|contract|afn|reassoc|volatile|noundef|zeroinitializer"
_PREDICATE = r"o(eq|ne|gt|ge|lt|le)|ueq|une|ord|uno"
_PATTERNS = frozendict(opcode=_OPCODE, function=_FUNCTION, flag=_FLAG, predicate=_PREDICATE)


def is_llvm_name(kind: str, name: str) -> bool:
    """Whether LLVM or Alive defines `name` as a `kind`: opcode, function, flag or predicate."""
    return kind in _PATTERNS and bool(re.fullmatch(_PATTERNS[kind], name))
