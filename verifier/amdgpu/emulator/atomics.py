"""Computes the value that an atomic instruction stores."""

from collections.abc import Sequence

from verifier.terms.floats import FORMATS, evaluate_sum


def compute_atomic_update(operation: str, bits: int, old_value: int, operands: Sequence[int]) -> int | None:
    """`operation` and `operands` are those of an `AtomicUpdate`. Returns None if the result depends on the CPU."""
    operand, mask, sign_mask = operands[0], (1 << bits) - 1, 1 << bits - 1
    if "." in operation:  # packed floats
        return None
    if operation in ("fadd", "fmin", "fmax"):
        return _compute_float_update(operation, bits, old_value, operand)
    signed_order = sorted((old_value, operand), key=sign_mask.__xor__)
    results = {
        "xchg": operand,
        "cmpxchg": operands[-1] if old_value == operand else old_value,
        "add": old_value + operand,
        "sub": old_value - operand,
        "and": old_value & operand,
        "or": old_value | operand,
        "xor": old_value ^ operand,
        "min": signed_order[0],
        "max": signed_order[1],
        "umin": min(old_value, operand),
        "umax": max(old_value, operand),
        "uinc_wrap": 0 if old_value >= operand else old_value + 1,
        "udec_wrap": old_value - 1 if 0 < old_value <= operand else operand,
        "usub_cond": old_value - operand if old_value >= operand else old_value,
        "usub_sat": max(old_value - operand, 0),
    }
    return results[operation] & mask


def _compute_float_update(operation: str, bits: int, old_value: int, operand: int) -> int | None:
    """The treatment of NaNs and subnormal numbers varies with the CPU, the address space and the mode."""
    format = FORMATS["float" if bits == 32 else "double"]
    sign_mask = format.sign_mask
    if operation == "fadd":
        result = evaluate_sum(format, old_value, operand)
    else:
        select = min if operation == "fmin" else max
        result = select(
            old_value, operand, key=lambda value: sign_mask - 1 - value if value & sign_mask else value
        )
    magnitudes = [value & ~sign_mask for value in (old_value, operand, result)]
    return (
        None
        if any(0 < value < format.min_normal or value > format.infinity for value in magnitudes)
        else result
    )
