"""Turns calls of `llvm.*.with.overflow` into operations with two results, which rules can match."""

from verifier.ir.cfg import compute_reverse_postorder
from verifier.ir.function import Function
from verifier.ir.instructions import CallInst, ExtractValueInst, Operation
from verifier.terms.widths import MAX_WIDTH


def raise_overflow_intrinsics(function: Function) -> None:
    """Replaces each such call whose only users are reachable `extractvalue`s. The printer reverses this.

    A struct that is used whole stays a call: each use of an undef operand may differ, so the members of a rebuilt
    struct could disagree.
    """
    if not function.has_constant(lambda constant: ".with.overflow." in constant.name):
        return
    blocks = compute_reverse_postorder(function)
    reachable_blocks = set(blocks)
    type_names = function.module.named_type_texts if function.module else ()  # See `BodyParser`.
    for call in [
        instruction for block in blocks for instruction in block if isinstance(instruction, CallInst)
    ]:
        matched = call.match_operation() if call.is_plain_call() and call.name not in type_names else None
        if not matched or len(matched[0].result_types) != 2 or not 0 < matched[2][0].width <= MAX_WIDTH:
            continue
        extracts = [
            user
            for user in call.users
            if isinstance(user, ExtractValueInst)
            and user.block in reachable_blocks
            and user.name not in type_names
        ]
        if len(extracts) == len(call.users):
            op, flags, operands = matched
            _replace_call(function, call, Operation(op, flags, (operands[0].width, 1), operands), extracts)


def _replace_call(
    function: Function, call: CallInst, operation: Operation, extracts: list[ExtractValueInst]
) -> None:
    operation.call_site, operation.metadata = call.call_site, call.metadata
    operation.origin, operation.debug_location = call.origin, call.debug_location
    function.insert_instruction(operation, call)
    for extract in extracts:
        result = operation.results[extract.indices[0]]
        if not result.name and not extract.name[1:].isdigit():  # It is printed earlier, out of numeric order.
            result.name = extract.name
        function.replace_all_uses(extract, result)
        function.erase_instruction(extract)
    function.erase_instruction(call)
