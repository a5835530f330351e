"""The IR edits that rules perform, with value numbering, constant folding and dead code elimination."""

from collections.abc import Mapping, Sequence

from verifier.analysis.dominators import DominatorTree
from verifier.analysis.op_evaluation import get_op_constant_folder
from verifier.analysis.value_tracking import ValueTracking, get_widths
from verifier.ir.function import Function
from verifier.ir.instructions import Instruction, Operation
from verifier.ir.values import POISON, UNDEF, Value
from verifier.ops.integer import OPS
from verifier.ops.op import Op
from verifier.rewrite.target_info import TargetInfo

_FREEZE = OPS["freeze"]
type _Operands = tuple[Value, ...]


def _make_value_number_key(op: Op, width: int, operands: _Operands) -> object:
    if op.commuted_name == op.name and id(operands[0]) > id(operands[1]):
        return op, width, (operands[1], operands[0], *operands[2:])
    return op, width, operands


class FunctionEditor:
    """Edits one function, and adds to `worklist` each instruction that an edit may have made rewritable.

    `created_instructions` lists the instructions that the last firing created, and `instruction_count_delta`
    is the net change since the start. `has_rules` is whether any rule has a given operation at its root.
    """

    def __init__(self, function: Function, target: TargetInfo, has_rules: Mapping[Op | None, bool]) -> None:
        self.has_rules = has_rules
        self.function = function
        self.target = target
        self.value_tracking = ValueTracking(function, target)
        self.dominator_tree = DominatorTree(function)
        self.worklist: list[Instruction] = []
        self.created_instructions: list[Instruction] = []
        self.instruction_count_delta = 0
        self._value_numbers = function.value_numbers
        self._has_weakened_root = False

    def enqueue_instruction(self, instruction: Instruction) -> None:
        """Adds `instruction` to the worklist, if a rule is rooted at its operation and it is not queued."""
        if not instruction.is_queued and self.has_rules[instruction.op]:
            instruction.is_queued = True
            self.worklist.append(instruction)

    def _enqueue_users(self, instruction: Instruction) -> None:
        for result in instruction.results:
            for user in result.users:
                if not user.is_queued:
                    self.enqueue_instruction(user)

    def forward_operands(self, op: Op, result_widths: tuple[int, ...], operand: Value) -> Sequence[Value]:
        """The values that a rule would immediately substitute for `op` applied to `operand`. May be empty."""
        return ()

    def _find_equivalent_instruction(self, key: object) -> Instruction | None:
        """Entries are never removed, so an entry is valid only while its instruction still has `key`."""
        instruction = self._value_numbers.get(key)
        if (
            instruction
            and instruction.block
            and instruction.op
            and _make_value_number_key(instruction.op, instruction.width, instruction.operands) == key
        ):
            return instruction
        return None

    def record_value_number(self, instruction: Instruction) -> Instruction | None:
        """Records `instruction`, and returns an equivalent instruction if one was recorded before."""
        assert instruction.op
        key = _make_value_number_key(instruction.op, instruction.width, instruction.operands)
        if self._value_numbers.setdefault(key, instruction) is instruction:
            return None
        other = self._find_equivalent_instruction(key)
        self._value_numbers[key] = instruction
        return other

    def merge_equivalent_instructions(self, instruction: Instruction, other: Instruction) -> bool:
        """Keeps the dominating one of two equivalent instructions, with the intersection of their flags."""
        dominator = self.dominator_tree.find_dominating_instruction(instruction, other)
        if dominator is None:
            return False
        redundant = other if dominator is instruction else instruction
        dominator.restrict_flags(redundant.flags)
        self.replace_all_uses(redundant, dominator.results)
        self.record_value_number(dominator)
        return True

    def get_or_create_instruction(
        self,
        op: Op,
        flags: int,
        result_widths: tuple[int, ...],
        operands: _Operands,
        insertion_point: Instruction,
        replaced_instructions: Sequence[Instruction],
    ) -> Sequence[Value]:
        """The results of `op` applied to `operands`, available at `insertion_point`.

        Folds, or reuses an equivalent instruction that is not in `replaced_instructions`, or inserts a new one.
        """
        if (not operands or operands[0].instruction is None or operands[-1].shape is POISON) and (
            folded := self.fold_instruction(op, flags, result_widths, operands)
        ):
            return folded
        if (
            len(operands) == 1
            and not op.llvm_name
            and (forwarded := self.forward_operands(op, result_widths, operands[0]))
        ):
            return forwarded
        key = _make_value_number_key(op, result_widths[0], operands)
        existing = self._find_equivalent_instruction(key) if key in self._value_numbers else None
        if (
            existing
            and existing not in replaced_instructions
            and self._try_make_available(existing, flags, insertion_point)
        ):
            self._has_weakened_root |= existing is insertion_point and (
                existing.flags != flags or existing.has_annotations()
            )
            existing.restrict_flags(flags)
            return existing.results
        instruction = Operation(op, flags, result_widths, operands)
        if not existing and op is not _FREEZE:
            instruction.simplified_operands = operands
        instruction.origin, instruction.debug_location = (
            insertion_point.origin,
            insertion_point.debug_location,
        )
        self._value_numbers[key] = self.function.insert_instruction(instruction, insertion_point)
        self.created_instructions.append(instruction)
        self.instruction_count_delta += 1
        return instruction.results

    def mutate_instruction(
        self,
        op: Op,
        flags: int,
        result_widths: tuple[int, ...],
        operands: _Operands,
        root: Operation,
        replaced_instructions: Sequence[Instruction],
    ) -> bool:
        """Equivalent to `get_or_create_instruction` followed by `replace_all_uses` of `root`.

        Mutates `root` in place unless the value already exists. Returns whether the function changed.
        """
        key, old_operands = _make_value_number_key(op, result_widths[0], operands), root.operands
        if (
            (key in self._value_numbers and self._find_equivalent_instruction(key))
            or op is root.op
            or op is _FREEZE
            or not operands
            or (
                (operands[0].instruction is None or operands[-1].shape is POISON)
                and self.fold_instruction(op, flags, result_widths, operands)
            )
        ):
            return self.replace_all_uses(
                root,
                self.get_or_create_instruction(
                    op, flags, result_widths, operands, root, replaced_instructions
                ),
            )
        self.function.mutate_operation(root, op, flags, result_widths, operands)
        self._value_numbers[key] = root
        root.simplified_operands = operands
        self.created_instructions.append(root)
        for result in root.results:
            for user in result.users:
                if not user.is_queued and user.op:
                    self._enqueue_users(user)  # their patterns may include `root`
                    self.enqueue_instruction(user)
        if operands != old_operands:
            self._release_operands([operand for operand in old_operands if operand not in operands])
        return True

    def _try_make_available(self, instruction: Instruction, flags: int, insertion_point: Instruction) -> bool:
        """Makes the existing `instruction` available at `insertion_point`, and returns whether that succeeded."""
        if instruction is insertion_point:  # the root itself; adding a flag needs a new instruction
            return not flags & ~instruction.flags
        if instruction.block is insertion_point.block and instruction.order > insertion_point.order:
            self.function.move_instruction(instruction, insertion_point)
        return self.dominator_tree.dominates_use(instruction, insertion_point)

    def freeze_if_undef(
        self, value: Value, insertion_point: Instruction, replaced_instructions: Sequence[Instruction]
    ) -> Value:
        """`value`, frozen if needed to have the same bits at every use. The proof accounts for poison."""
        if not self.value_tracking.may_be_undef(value):
            return value
        return self.get_or_create_instruction(
            _FREEZE, 0, (value.width,), (value,), insertion_point, replaced_instructions
        )[0]

    def fold_instruction(
        self, op: Op, flags: int, result_widths: tuple[int, ...], operands: _Operands
    ) -> Sequence[Value]:
        """The values that `op` applied to `operands` folds to without any rule. Empty if it does not fold."""
        function = self.function
        if op.is_machine_opcode:  # it may be needed to materialise a constant
            return ()
        if op is _FREEZE:
            (value,) = operands
            if value.shape is UNDEF or value.shape is POISON:
                return (function.get_constant(value.width, 0, value.lanes),)
            return (
                ()
                if self.value_tracking.may_be_undef(value) or self.value_tracking.may_be_poison(value)
                else operands
            )
        lanes = operands[0].lanes if operands else 0
        constants = []
        for operand in operands:
            if operand.const is not None:
                constants.append(operand.const)
            elif operand.shape is POISON and op.propagates_poison:
                return [function.get_undefined(width, POISON, lanes) for width in result_widths]
        if len(constants) < len(operands):
            return ()
        folded_components = get_op_constant_folder(op, flags, get_widths(operands), result_widths)(*constants)
        has_ub = folded_components[0]
        if len(result_widths) == 1 and not has_ub and not folded_components[2]:
            return (function.get_constant(result_widths[0], folded_components[1], lanes),)
        return [
            function.get_undefined(width, POISON, lanes)
            if has_ub or is_poison
            else function.get_constant(width, bits, lanes)
            for width, bits, is_poison in zip(
                result_widths, folded_components[1::2], folded_components[2::2], strict=True
            )
        ]

    def replace_values(self, replacements: Sequence[tuple[Value, Value]]) -> bool:
        """Replaces each old value in `replacements` by its new value. Returns whether the function changed."""
        has_changed = has_weakened_root = self._has_weakened_root
        self._has_weakened_root = False
        for old_value, new_value in replacements:
            if old_value is new_value:
                continue
            for user in self.function.replace_all_uses(old_value, new_value):
                if not user.is_queued and user.op:
                    self._enqueue_users(user)  # their patterns may include `new_value`
                    user.is_queued = True  # Even without rules, `user` may now be constant or redundant.
                    self.worklist.append(user)
            if new_value.instruction and not new_value.name and not old_value.name[1:].isdigit():
                new_value.name, old_value.name = old_value.name, ""
        for old_value, new_value in replacements:
            if has_weakened_root or old_value is not new_value:
                assert old_value.instruction
                self.erase_dead_instructions(old_value.instruction)
                has_changed = True
        return has_changed

    def replace_all_uses(self, instruction: Instruction, new_values: Sequence[Value]) -> bool:
        """Replaces the results of `instruction` by `new_values`. Returns whether the function changed."""
        old_values = instruction.results
        return self.replace_values(
            ((instruction, new_values[0]),)
            if len(old_values) == 1
            else tuple(zip(old_values, new_values, strict=False))
        )

    def erase_dead_instructions(self, instruction: Instruction) -> None:
        """Erases `instruction` if it is unused, and then the instructions that become unused."""
        if instruction.block and self._erase_if_dead(instruction):
            self._release_operands([*instruction.operands])

    def _erase_if_dead(self, instruction: Instruction) -> bool:
        if (
            not instruction.op
            or instruction.users
            or (len(instruction.results) > 1 and instruction.is_used())
        ):
            self.enqueue_instruction(instruction)
            return False
        self.function.erase_instruction(instruction)
        self.instruction_count_delta -= 1
        return True

    def _release_operands(self, stack: list[Value]) -> None:
        """Processes the values in `stack`, which have lost a user: erases dead ones and enqueues sole users."""
        while stack:
            value = stack.pop()
            instruction = value.instruction
            if instruction is None or not instruction.block:
                continue
            if not value.users:
                if self._erase_if_dead(instruction):
                    stack += instruction.operands
            elif len(value.users) == 1:  # a `hasOneUse` may now hold
                self.enqueue_instruction(next(iter(value.users)))
