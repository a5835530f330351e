"""The floating-point opcodes.

An instruction decodes to one application of a `FloatInstruction` to MODE and the operands. The emulator evaluates it.
The validator expands it after binding the operands, so that the result has the same normal form as the IR's.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from verifier.amdgpu.isa.float_approximations import evaluate_hardware_functions
from verifier.amdgpu.isa.float_semantics import (
    DOUBLE,
    FLOAT,
    HALF,
    ModeRegister,
    apply_approximation,
    apply_division_step,
    apply_ir_operation,
    clamp_to_unit_interval,
    multiply_then_add,
    select_extremum,
)
from verifier.amdgpu.isa.float_special_semantics import (
    apply_nested,
    compute_fraction,
    convert_pair,
    extract_frexp_part,
    multiply_legacy,
    select_legacy_extremum,
    select_median,
)
from verifier.amdgpu.isa.opcode import Encoding
from verifier.amdgpu.subtarget import GFX6, GFX7, GFX8, GFX9, GFX10, GFX11, GFX12, Feature, Subtarget
from verifier.ops import float_bits as bits
from verifier.terms import derived as d
from verifier.terms import primitives as P
from verifier.terms import term as t
from verifier.terms.floats import FloatFormat
from verifier.terms.term import Term

#: A floating-point format, or the width of an integer.
type ScalarType = FloatFormat | int

_PREDICATES = frozendict(
    lt="olt", eq="oeq", le="ole", gt="ogt", lg="one", ge="oge", o="ord", u="uno",
    nge="ult", nlg="ueq", ngt="ule", nle="ugt", neq="une", nlt="uge",
)  # fmt: skip
_SCALAR_ARITHMETIC = "add sub mul fmac floor ceil trunc rndne min max min_num max_num minimum maximum"
_SCALAR_OPCODES = (
    *[
        f"{name}_{suffix}"
        for name in _SCALAR_ARITHMETIC.split() + [f"cmp_{name}" for name in _PREDICATES]
        for suffix in ("f16", "f32")
    ],
    *("fmaak_f32", "fmamk_f32", "cvt_f16_f32", "cvt_f32_f16", "cvt_pk_rtz_f16_f32"),
    *[f"cvt_{types}" for types in ("f32_i32", "f32_u32", "i32_f32", "u32_f32")],
)
_APPROXIMATIONS = ("rcp", "sqrt", "rsq", "exp", "log", "sin", "cos")
_FLUSHING_MODE = ModeRegister(0, 0)


def get_scalar_width(scalar_type: ScalarType) -> int:
    return scalar_type if isinstance(scalar_type, int) else scalar_type.width


class FloatOpcode(NamedTuple):
    """`build_result` takes a `ModeRegister` and the operands. `literal_index` is the operand that must be a literal."""

    encoding: Encoding
    operands: tuple[ScalarType, ...]
    result: ScalarType
    build_result: Callable[..., Term]
    has_accumulator: bool = False
    literal_index: int | None = None
    #: The opcode of a second result, which is a lane mask.
    flag_opcode: FloatOpcode | None = None


@dataclass(frozen=True, eq=False)
class FloatInstruction(P.Interpretation):
    build_result: Callable[..., Term]


@cache
def register_instruction(name: str, subtarget_name: str, opcode: FloatOpcode, has_clamp: bool) -> str:
    """Returns the name of the function that computes the result from MODE and the operands."""

    def build_result(mode: ModeRegister, *operands: Term) -> Term:
        value = opcode.build_result(mode, *operands)
        if has_clamp:
            assert isinstance(opcode.result, FloatFormat)
            return clamp_to_unit_interval(opcode.result, mode, value)
        return value

    def evaluate_result(mode: int, *values: int) -> int:
        operands = map(t.const, values, map(get_scalar_width, opcode.operands))
        return evaluate_hardware_functions(build_result(ModeRegister.decode_fields(mode), *operands))

    function_name = f"{name} {subtarget_name}{' clamp' * has_clamp}"
    P.INTERPRETATIONS[function_name] = FloatInstruction(function_name, evaluate_result, False, build_result)
    return function_name


def expand_float_instructions(
    terms: Iterable[Term],
    bindings: dict[Term, Term],
    restore_operand: Callable[[Term], Term],
    record_result: Callable[[Term], Term],
) -> dict[Term, Term]:
    """Returns `bindings` with the result of each `FloatInstruction` in `terms` whose MODE is a constant."""
    expanded = dict(bindings)
    for term in t.list_subterms(list(terms)):
        function = P.INTERPRETATIONS.get(term.name) if term.prim is P.APPLY else None
        if isinstance(function, FloatInstruction):
            mode, *operands = t.substitute_terms(term.args, bindings)
            if mode.prim is P.CONST:
                expanded[term] = record_result(
                    function.build_result(
                        ModeRegister.decode_fields(mode.value), *map(restore_operand, operands)
                    )
                )
    return expanded


def _wrap_ir_operation(
    name: str, encoding: Encoding, result: ScalarType, *operands: ScalarType
) -> FloatOpcode:
    formats = tuple(None if isinstance(operand, int) else operand for operand in operands)
    return FloatOpcode(encoding, operands, result, partial(apply_ir_operation, name, formats, result))


def _test_class(format: FloatFormat, mode: ModeRegister, a: Term, mask: Term) -> Term:
    if mask.prim is P.CONST:
        return bits.is_in_classes(format, a, mask.value & 1023)
    return d.build_disjunction(
        d.extract(mask, index, 1) & bits.is_in_classes(format, a, 1 << index) for index in range(10)
    )


def _select_number(name: str, format: FloatFormat, mode: ModeRegister, a: Term, b: Term) -> Term:
    """Treats a signaling NaN as a quiet one."""
    if a is b:
        return apply_ir_operation("canonicalize", (format,), format, mode, a)
    return apply_ir_operation(name, (format, format), format, mode, a, b)


def _pack_halves(mode: ModeRegister, *halves: Term) -> Term:
    return d.concat(*[apply_ir_operation("canonicalize", (HALF,), HALF, mode, half) for half in halves])


def has_unfused_mad(subtarget: Subtarget) -> bool:
    return not {Feature.GFX940_INSTS, Feature.GFX10_3_INSTS, Feature.GFX11_INSTS} & subtarget.features


def _build_format_opcodes(format: FloatFormat, subtarget: Subtarget) -> dict[str, FloatOpcode]:
    """The opcodes that all formats have, keyed by the mnemonic without `v_` and the type suffix."""
    family, pair = subtarget.family, (format, format)
    binary = Encoding.VOP3 if format is DOUBLE and family is not GFX12 else Encoding.VOP2
    table = {name: _wrap_ir_operation(f"f{name}", binary, format, *pair) for name in ("add", "mul")}
    table["fma"] = _wrap_ir_operation("fma", Encoding.VOP3, format, *pair, format)
    if format is not DOUBLE:
        table["sub"] = subtraction = _wrap_ir_operation("fsub", binary, format, *pair)
        table["subrev"] = subtraction._replace(
            build_result=lambda mode, a, b: subtraction.build_result(mode, b, a)
        )
        if family in (GFX10, GFX11, GFX12) or (
            format is FLOAT and Feature.GFX940_INSTS in subtarget.features
        ):
            table |= _build_short_multiply_adds("fmac", "fmaak", "fmamk", table["fma"])
    accumulating_fma = table["fma"]._replace(encoding=Encoding.VOP2, has_accumulator=True)
    if format is FLOAT and "dl-insts" in subtarget.llvm_features:
        table["fmac"] = accumulating_fma
    if format is DOUBLE and Feature.GFX90A_INSTS in subtarget.features:
        table["fmac"] = accumulating_fma
    if (format is FLOAT and has_unfused_mad(subtarget)) or (format is HALF and family in (GFX8, GFX9)):
        table["mad"] = table["fma"]._replace(
            build_result=lambda mode, a, b, c: multiply_then_add(format, _FLUSHING_MODE, a, b, c)
        )
        table |= _build_short_multiply_adds("mac", "madak", "madmk", table["mad"])
    for name in ("min", "max") if family is GFX12 else ():
        table[f"{name}_num"] = FloatOpcode(
            binary, pair, format, partial(_select_number, f"{name}num", format)
        )
    for name in ("min", "max") if family is not GFX12 else ():
        build_result = partial(select_extremum, f"{name}num", format, family not in (GFX6, GFX7, GFX8))
        table[name] = FloatOpcode(binary, pair, format, build_result)
    for name, operation in (("floor", "floor"), ("ceil", "ceil"), ("trunc", "trunc"), ("rndne", "rint")):
        if format is not DOUBLE or family is not GFX6:
            table[name] = _wrap_ir_operation(operation, Encoding.VOP1, format, format)
    for name in ("minimum", "maximum") if family is GFX12 else ():
        table[name] = _wrap_ir_operation(name, Encoding.VOP3, format, *pair)
    if format is FLOAT or (format is HALF and family is not GFX8):
        table |= _build_ternary_extrema(format, subtarget, table)
    if format is not DOUBLE or family is not GFX6:  # On gfx6, v_fract_f64 is unreliable.
        table["fract"] = FloatOpcode(Encoding.VOP1, (format,), format, partial(compute_fraction, format))
    exponent_width = min(format.width, 32)
    table["frexp_mant"] = FloatOpcode(
        Encoding.VOP1, (format,), format, partial(extract_frexp_part, "frexp_mant", format, format.width)
    )
    table[f"frexp_exp_i{exponent_width}"] = FloatOpcode(
        Encoding.VOP1,
        (format,),
        exponent_width,
        partial(extract_frexp_part, "frexp_exp", format, exponent_width),
    )
    for name in _APPROXIMATIONS[: 3 if format is DOUBLE else None]:
        table[name] = FloatOpcode(
            Encoding.VOP1, (format,), format, partial(apply_approximation, name, format)
        )
    if format is FLOAT:
        table["rcp_iflag"] = table["rcp"]
    if format is HALF:
        table["div_fixup"] = FloatOpcode(
            Encoding.VOP3, (format,) * 3, format, partial(apply_division_step, "div_fixup", format)
        )
    elif format is FLOAT or family is not GFX6:  # On gfx6, llc avoids the flag of v_div_scale_f64.
        steps = {
            name: FloatOpcode(
                Encoding.VOP3, (format,) * 3, format, partial(apply_division_step, name, format)
            )
            for name in ("div_scale", "div_scale_flag", "div_fmas", "div_fixup")
        }
        table["div_scale"] = steps["div_scale"]._replace(
            flag_opcode=steps["div_scale_flag"]._replace(result=1)
        )
        table["div_fmas"] = steps["div_fmas"]._replace(operands=(*pair, format, 1))
        table["div_fixup"] = steps["div_fixup"]
    if format is not HALF:
        encoding = binary if family in (GFX6, GFX7) else Encoding.VOP3
        table["ldexp"] = _wrap_ir_operation("ldexp", encoding, format, format, 32)
        table["cmp_class"] = FloatOpcode(Encoding.VOPC, (format, 32), 1, partial(_test_class, format))
    else:
        table["ldexp"] = _wrap_ir_operation("ldexp", binary, format, format, 16)
        table["cmp_class"] = FloatOpcode(Encoding.VOPC, (format, 16), 1, partial(_test_class, format))
    for name, predicate in _PREDICATES.items():
        table[f"cmp_{name}"] = _wrap_ir_operation(f"fcmp {predicate}", Encoding.VOPC, 1, *pair)
    return table


def _build_ternary_extrema(
    format: FloatFormat, subtarget: Subtarget, binary_opcodes: dict[str, FloatOpcode]
) -> dict[str, FloatOpcode]:
    suffix = "_num" * (subtarget.family is GFX12)
    nested = {f"{name}3{suffix}": (name + suffix, name + suffix) for name in ("min", "max")}
    for inner, outer in (("min", "max"), ("max", "min")):
        if subtarget.family in (GFX11, GFX12):
            nested[inner + outer + suffix] = (inner + suffix, outer + suffix)
        if subtarget.family is GFX12:
            nested[f"{inner}imum3"] = (f"{inner}imum", f"{inner}imum")
            nested[f"{inner}imum{outer}imum"] = (f"{inner}imum", f"{outer}imum")
    builders = {
        name: partial(apply_nested, binary_opcodes[inner].build_result, binary_opcodes[outer].build_result)
        for name, (inner, outer) in nested.items()
    }
    minimum, maximum = (binary_opcodes[name + suffix].build_result for name in ("min", "max"))
    builders[f"med3{suffix}"] = partial(select_median, format, minimum, maximum)
    return {
        name: FloatOpcode(Encoding.VOP3, (format,) * 3, format, build) for name, build in builders.items()
    }


def _build_graphics_opcodes(subtarget: Subtarget) -> dict[str, FloatOpcode]:
    """The DX9 arithmetic and the packing conversions, by mnemonic."""
    family, pair = subtarget.family, (FLOAT, FLOAT)
    is_renamed, is_early = family in (GFX11, GFX12), family in (GFX6, GFX7)
    legacy, packed = ("dx9_zero", "pk_") if is_renamed else ("legacy", "pk")
    is_vop3_only = Feature.GFX90A_INSTS in subtarget.features
    table = {
        f"v_mul_{legacy}_f32": FloatOpcode(
            Encoding.VOP3 if is_vop3_only else Encoding.VOP2, pair, FLOAT, multiply_legacy
        )
    }
    if is_renamed or Feature.GFX10_3_INSTS in subtarget.features:
        table[f"v_fma_{legacy}_f32"] = fused = FloatOpcode(
            Encoding.VOP3, (FLOAT,) * 3, FLOAT, multiply_legacy
        )
        if family is not GFX12:
            table[f"v_fmac_{legacy}_f32"] = fused._replace(encoding=Encoding.VOP2, has_accumulator=True)
    for name, predicate in (("min", "olt"), ("max", "oge")) if is_early else ():
        table[f"v_{name}_legacy_f32"] = FloatOpcode(
            Encoding.VOP2, pair, FLOAT, partial(select_legacy_extremum, predicate)
        )
    for name, function, is_vop2 in (
        ("rtz_f16", "cvt_rtz", family not in (GFX8, GFX9)),
        ("norm_i16", "cvt_snorm", is_early),
        ("norm_u16", "cvt_unorm", is_early),
    ):
        table[f"v_cvt_{packed}{name}_f32"] = FloatOpcode(
            Encoding.VOP2 if is_vop2 else Encoding.VOP3, pair, 32, partial(convert_pair, function)
        )
    return table


def _build_short_multiply_adds(
    accumulating: str, literal_addend: str, literal_factor: str, opcode: FloatOpcode
) -> dict[str, FloatOpcode]:
    opcode = opcode._replace(encoding=Encoding.VOP2)
    return {
        accumulating: opcode._replace(has_accumulator=True),
        literal_addend: opcode._replace(literal_index=2),
        literal_factor: opcode._replace(literal_index=1),
    }


@cache
def get_float_opcodes(subtarget: Subtarget) -> dict[str, FloatOpcode]:
    """Returns the opcodes of `subtarget` by mnemonic."""

    table = _build_graphics_opcodes(subtarget)
    for format in (FLOAT, DOUBLE) if subtarget.family in (GFX6, GFX7) else (HALF, FLOAT, DOUBLE):
        suffix, width = f"f{format.width}", min(format.width, 32)
        table |= {
            f"v_{name}_{suffix}": opcode for name, opcode in _build_format_opcodes(format, subtarget).items()
        }
        for letter, sign in ("is", "uu"):
            table[f"v_cvt_{suffix}_{letter}{width}"] = _wrap_ir_operation(
                f"{sign}itofp", Encoding.VOP1, format, width
            )
            table[f"v_cvt_{letter}{width}_{suffix}"] = _wrap_ir_operation(
                f"fpto{sign}i.sat", Encoding.VOP1, width, format
            )
    for narrow, wide in ((HALF, FLOAT), (FLOAT, DOUBLE)):
        table[f"v_cvt_f{wide.width}_f{narrow.width}"] = _wrap_ir_operation(
            "fpext", Encoding.VOP1, wide, narrow
        )
        table[f"v_cvt_f{narrow.width}_f{wide.width}"] = _wrap_ir_operation(
            "fptrunc", Encoding.VOP1, narrow, wide
        )
    if Feature.GFX9_INSTS in subtarget.features:
        table["v_pack_b32_f16"] = FloatOpcode(Encoding.VOP3, (HALF, HALF), 32, _pack_halves)
    for name in _SCALAR_OPCODES if Feature.SALU_FLOAT_INSTS in subtarget.features else ():
        if vector_opcode := table.get(f"v_{name}"):
            table[f"s_{name}"] = vector_opcode._replace(encoding=Encoding.SALU)
    if Feature.SALU_FLOAT_INSTS in subtarget.features:
        table["s_cvt_hi_f32_f16"] = FloatOpcode(
            Encoding.SALU, (32,), FLOAT,
            lambda mode, a: table["v_cvt_f32_f16"].build_result(mode, d.extract(a, 16, 16)),
        )  # fmt: skip
    for name in _APPROXIMATIONS[:5] if subtarget.family is GFX12 else ():
        table |= {
            f"v_s_{name}_{suffix}": table[f"v_{name}_{suffix}"]._replace(encoding=Encoding.VOP3)
            for suffix in ("f16", "f32")
        }
    for index in range(4):
        table[f"v_cvt_f32_ubyte{index}"] = FloatOpcode(
            Encoding.VOP1, (32,), FLOAT,
            lambda mode, a, index=index: apply_ir_operation("uitofp", (None,), FLOAT, mode, d.extract(a, 8 * index, 8)),
        )  # fmt: skip
    return table


@cache
def get_mixed_opcode(
    subtarget: Subtarget, kind: str, are_halves: tuple[bool, ...], is_result_half: bool
) -> FloatOpcode:
    """`kind` is `mad` or `fma`. The operation is that of floats, with conversions around it."""
    table = get_float_opcodes(subtarget)

    def build_result(mode: ModeRegister, *operands: Term) -> Term:
        extended = [table["v_cvt_f32_f16"].build_result(mode, a) if a.width == 16 else a for a in operands]
        value = table[f"v_{kind}_f32"].build_result(mode, *extended)
        return table["v_cvt_f16_f32"].build_result(mode, value) if is_result_half else value

    formats = tuple(HALF if is_half else FLOAT for is_half in are_halves)
    return FloatOpcode(Encoding.VOP3, formats, HALF if is_result_half else FLOAT, build_result)
