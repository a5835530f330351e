"""Seeded straight-line functions of mixed uniformity, over every integer operation that IR has."""

import random

from verifier.ops.integer import ICMP_PREDICATES, OPS
from verifier.ops.op import get_flag_names

WIDTHS = (1, 8, 8, 16, 16, 32, 32, 32, 32, 32, 64, 64, 64, 128)
POINTER = "ptr addrspace(1)"
IDS = [f"llvm.amdgcn.{kind}.id.{axis}" for kind in ("workitem", "workgroup") for axis in "xyz"]
BUFFER_STORE = "llvm.amdgcn.raw.buffer.store.i32"

IR_OPS = [op for op in OPS.values() if op.llvm_name and op.name != "clmul"]
_COMMON_OPCODES = [
    "add",
    "add",
    "sub",
    "sub",
    "mul",
    "and",
    "or",
    "xor",
    "shl",
    "lshr",
    "ashr",
    "select",
    "zext",
    "trunc",
]
_DIVISIONS = ("udiv", "sdiv", "urem", "srem")
_SHIFTS = ("shl", "lshr", "ashr", "ushl.sat", "sshl.sat")


def generate_boundary_value(rng, bits):
    """Returns a `bits`-bit value that is either random or within 1 of a boundary."""
    power = 1 << rng.choice(
        [rng.randrange(bits), bits - 1, bits // 2, min(bits, rng.choice([8, 16, 24, 31, 32]))]
    )
    edge = rng.choice(
        [0, power, power, -power, rng.randrange(70), rng.getrandbits(bits), rng.getrandbits(bits)]
    )
    return (edge + rng.choice([-1, 0, 0, 1])) % 2**bits


def generate_function(seed, index):
    """Returns the IR of function number `index` in the sequence for `seed`."""
    rng = random.Random(f"{seed}/{index}")
    return FunctionGenerator(rng, f"f{index}", rng.choice([1, 2, 4, 6, 10, 16, 24])).text


class FunctionGenerator:
    def __init__(self, rng, name, size):
        self.rng, self.lines, self.unused = rng, [], {}
        self.values = {width: [] for width in WIDTHS}
        self.widths = rng.sample(WIDTHS, 2)
        convention = rng.choice(["", "", "amdgpu_cs", "amdgpu_ps", "amdgpu_kernel"])
        self.is_kernel = convention == "amdgpu_kernel"
        parameters = self.generate_parameters(convention)
        if self.is_kernel:
            self.emit_ids()
        emitters = (
            [self.emit_common_operation] * 8
            + [self.emit_any_operation] * 5
            + [self.emit_comparison, self.emit_idiom, self.emit_idiom]
        )
        for _ in range(size):
            rng.choice(
                [*emitters, self.emit_load, self.emit_load, self.emit_store, self.emit_adjacent_accesses]
            )(rng.choice(self.widths))
        if rng.random() < 0.05:
            self.emit_buffer_store()
        result = self.emit_epilogue(has_result=not self.is_kernel and rng.random() < 0.8)
        header = f"define {convention} {result} @{name}({', '.join(parameters)}) {{"
        self.text = "\n  ".join([" ".join(header.split()), *self.lines]) + "\n}\n"

    def generate_parameters(self, convention):
        rng, parameters = self.rng, []
        uniformity, free_sgprs = (
            rng.choice([0, 0.4, 0.8, 1]),
            0 if self.is_kernel else 30 if convention else 14,
        )
        for index, width in enumerate([*self.widths, *self.widths, rng.choice(WIDTHS), 0, 0]):
            dword_count = ((width or 64) + 31) // 32
            is_inreg = rng.random() < (uniformity if width else 0.3) and dword_count <= free_sgprs
            free_sgprs -= dword_count * is_inreg
            may_extend = not convention and 0 < width < 32
            words = [
                f"i{width}" if width else POINTER,
                "inreg" * is_inreg,
                self.choose_extension() * may_extend,
                f"%a{index}",
            ]
            parameters.append(" ".join(filter(None, words)))
            if width:
                self.values[width].append(f"%a{index}")
        self.pointers = ["%a5", "%a6"]
        rng.shuffle(parameters)
        return parameters

    def choose_extension(self):
        return self.rng.choice(["", "", "zeroext", "signext"])

    def emit_ids(self):
        rng = self.rng
        item = self.define_value(32, f"call i32 @{IDS[0]}()")
        self.pointers += [
            self.define_value(0, f"getelementptr i128, {POINTER} {p}, i32 {item}") for p in self.pointers
        ]
        for name in rng.sample(IDS[1:], rng.randrange(3)):
            self.define_value(32, f"call i32 @{name}()")
        for width in self.widths:
            if rng.random() < 0.7:
                self.emit_load(width)

    def emit_epilogue(self, has_result):
        """Stores the last unused values, to limit dead code, then emits `ret`. Returns the return type."""
        width = self.rng.choice([*self.unused.values(), *self.widths][-4:]) if has_result else 0
        if has_result:
            result = [name for name in self.values[width] if name in self.unused][-1:] or [
                self.choose_operand(width)
            ]
            self.unused.pop(result[0], None)
        for slot, (name, bits) in enumerate(list(self.unused.items())[-6:]):
            address = self.define_value(
                0, f"getelementptr i128, {POINTER} {self.pointers[-1]}, i32 {1030 * slot}"
            )
            self.emit_store(bits, name, address)
        self.lines.append(f"ret i{width} {result[0]}" if has_result else "ret void")
        return f"{self.choose_extension() * (width < 32)} i{width}" if has_result else "void"

    def generate_constant(self, width):
        value = generate_boundary_value(self.rng, width)
        return value - (value >> width - 1 << width) if width > 1 else value

    def choose_operand(self, width):
        if self.rng.random() < 0.15:
            return self.generate_constant(width)
        if not self.values[width]:
            source = self.rng.choice(self.widths)
            self.emit_cast(self.rng.choice(["zext", "sext"]) if source < width else "trunc", source, width)
        name = self.rng.choice(self.values[width][-self.rng.choice([1, 2, 4, 20]) :])
        self.unused.pop(name, None)
        return name

    def define_value(self, width, text):
        name = f"%t{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        if width:
            self.values[width].append(name)
            self.unused[name] = width
        return name

    def define_used_value(self, width, text):
        """Defines a value that the caller uses immediately."""
        name = self.define_value(width, text)
        del self.unused[name]
        return name

    def emit_cast(self, name, source, target, flags=""):
        return self.define_value(
            target, f"{name} {flags}i{source} {self.choose_operand(source)} to i{target}"
        )

    def emit_common_operation(self, w):
        self.emit_operation(OPS[self.rng.choice(_COMMON_OPCODES)], w)

    def emit_any_operation(self, w):
        self.emit_operation(self.rng.choice([op for op in IR_OPS if op.name[:4] != "icmp"]), w)

    def emit_comparison(self, w):
        self.emit_operation(OPS[f"icmp {self.rng.choice(list(ICMP_PREDICATES))}"], w)

    def emit_operation(self, op, w):
        rng = self.rng
        flags = "".join(f"{word} " for word in get_flag_names(op.flags) if rng.random() < 0.04)
        if op.name in ("zext", "sext", "trunc"):
            narrow, wide = sorted(
                (w, rng.choice([candidate for candidate in (*self.widths * 4, *WIDTHS) if candidate != w]))
            )
            return self.emit_cast(op.name, *((wide, narrow) if op.name == "trunc" else (narrow, wide)), flags)
        if op.name == "bswap" and w < 16:
            w = 16
        if op.name == "select" and rng.random() < 0.5:
            self.emit_comparison(rng.choice(self.widths))
        widths = [w if slot == "T" else slot for slot in op.operand_types]
        values = [self.choose_operand(width) for width in widths]
        if op.name in _DIVISIONS:
            values[1] = rng.choice([self.generate_constant(w), rng.randrange(min(2 ** (w - 1), 1000))]) or 1
        elif op.name in _SHIFTS or (op.name in ("fshl", "fshr") and rng.random() < 0.6):
            is_variable = rng.random() < 0.35
            values[-1] = (
                self.define_used_value(w, f"and i{w} {values[-1]}, {w - 1}")
                if is_variable
                else self.choose_shift_amount(w)
            )
        typed_operands = [f"i{width} {value}" for width, value in zip(widths, values, strict=True)]
        if op.llvm_name.startswith("llvm."):
            return self.emit_intrinsic(op, w, typed_operands + [f"i1 {int(bool(flags))}"] * bool(op.flags))
        opcode, _, predicate = op.name.partition(" ")
        operands = typed_operands if op.name == "select" else [typed_operands[0], *map(str, values[1:])]
        return self.define_value(1 if predicate else w, f"{opcode} {flags}{predicate} {', '.join(operands)}")

    def choose_shift_amount(self, w):
        return self.rng.choice([self.rng.randrange(w), self.rng.randrange(w), w - 1, w // 2, 8 % w, 1 % w])

    def emit_intrinsic(self, op, w, arguments):
        width, name = w, f"{op.llvm_name}.i{w}"
        if op.result_types == ("U",):
            width = self.rng.choice([8, 16, 32, 64])
            name = f"{op.llvm_name}.i{width}.i{w}"
        if len(op.result_types) == 1:
            return self.define_value(width, f"call i{width} @{name}({', '.join(arguments)})")
        pair = self.define_value(0, f"call {{i{w}, i1}} @{name}({', '.join(arguments)})")
        for index in self.rng.choice([(0, 1), (0, 1), (1,)]):
            self.define_value((w, 1)[index], f"extractvalue {{i{w}, i1}} {pair}, {index}")

    def emit_idiom(self, w):
        """Emits a pattern that a fused instruction matches, which random operations rarely form."""
        rng = self.rng
        narrow = rng.choice([candidate for candidate in (1, 8, 16, 32, 64) if candidate < w] or [0])
        if not narrow:
            return self.emit_comparison(rng.choice(self.widths))
        a, b, signedness = self.choose_operand(w), self.choose_operand(w), rng.choice("us")

        def emit_binary(name, x, y):
            call = f"call i{w} @llvm.{name}.i{w}(i{w} {x}, i{w} {y})"
            return self.define_used_value(w, call if name[1:] in ("min", "max") else f"{name} i{w} {x}, {y}")

        def emit_extension():
            return self.define_used_value(
                w,
                f"{'zext' if signedness == 'u' else 'sext'} i{narrow} {self.choose_operand(narrow)} to i{w}",
            )

        def emit_bit_field(x):
            shifted = emit_binary(
                rng.choice(["lshr", "shl", "ashr"]),
                x,
                rng.choice([self.choose_shift_amount(w), 16 % w, 24 % w]),
            )
            mask = rng.choice([255, 255 << 8, 0xFFFF, 0xFFFFFF, 0xFF00FF, (1 << rng.randrange(w)) - 1]) % 2**w
            return emit_binary("and", shifted, mask)

        def emit_clamp():
            low, high = (
                (-(1 << narrow - 1), (1 << narrow - 1) - 1) if signedness == "s" else (0, (1 << narrow) - 1)
            )
            low, high = rng.choice(
                [(low, high), (self.generate_constant(w), self.generate_constant(w)), (a, b)]
            )
            total = emit_binary(rng.choice(["add", "sub"]), emit_extension(), emit_extension())
            return emit_binary(
                f"{signedness}min", emit_binary(f"{rng.choice([signedness, 's'])}max", total, low), high
            )

        def emit_carry():
            total = emit_binary(rng.choice(["add", "sub"]), a, b)
            flag = self.define_used_value(
                1, f"icmp {rng.choice(['ult', 'ugt'])} i{w} {total}, {rng.choice([a, b])}"
            )
            bit = self.define_used_value(w, f"{rng.choice(['zext', 'sext'])} i1 {flag} to i{w}")
            return emit_binary(
                rng.choice(["add", "sub"]),
                emit_binary(rng.choice(["add", "sub"]), total, self.choose_operand(w)),
                bit,
            )

        def emit_absolute_difference():
            x, y = rng.choice([lambda: (a, b), lambda: (emit_bit_field(a), emit_bit_field(b))])()
            return emit_binary(
                "add",
                emit_binary(
                    "sub", emit_binary(f"{signedness}max", x, y), emit_binary(f"{signedness}min", x, y)
                ),
                self.choose_operand(w),
            )

        patterns = [
            lambda: emit_binary("add", emit_binary("mul", emit_extension(), emit_extension()), a),
            lambda: emit_binary(
                rng.choice(["lshr", "ashr"]), emit_binary("mul", emit_extension(), emit_extension()), narrow
            ),
            lambda: emit_binary(
                rng.choice(["or", "add", "mul", "xor"]), emit_bit_field(a), emit_bit_field(rng.choice([a, b]))
            ),
            lambda: emit_binary(
                "or", emit_binary("shl", a, n := rng.randrange(1, w)), emit_binary("lshr", b, w - n)
            ),
            lambda: emit_binary(
                "or",
                emit_binary("and", a, b),
                emit_binary("and", emit_binary("xor", a, -1), self.choose_operand(w)),
            ),
            lambda: emit_binary(f"{signedness}min", emit_binary("sub", a, b), a),
            lambda: emit_binary(
                "ashr", emit_binary("shl", a, self.choose_shift_amount(w)), self.choose_shift_amount(w)
            ),
            emit_clamp,
            emit_carry,
            emit_absolute_difference,
        ]
        self.unused[rng.choice(patterns)()] = w

    def emit_address(self, w):
        """Returns an address aligned for a `w`-bit access, given base pointers aligned to 16 bytes."""
        rng, base = self.rng, self.rng.choice(self.pointers)
        for _ in range(rng.choice([0, 1, 1, 2])):
            bits = rng.choice([32, 32, 64, 64, 16, 8])
            offsets = [
                1,
                2,
                3,
                -1,
                -2,
                15,
                64,
                127,
                255,
                256,
                511,
                512,
                1023,
                1024,
                -512,
                -1025,
                1 << 18,
                1 << 29,
            ]
            index = (
                self.choose_operand(bits) if rng.random() < 0.4 else rng.choice(offsets) if bits > 16 else 5
            )
            element = rng.choice([candidate for candidate in (8, 16, 32, 64, 128) if candidate >= min(w, 32)])
            base = self.define_value(0, f"getelementptr i{element}, {POINTER} {base}, i{bits} {index}")
        return base

    def emit_store(self, w, value=None, address=None):
        value, address = self.choose_operand(w) if value is None else value, address or self.emit_address(w)
        self.lines.append(f"store i{w} {value}, {POINTER} {address}, align {min(4, (w + 7) // 8)}")

    def emit_load(self, w, address=None):
        """Loading an i1 that was stored as another type is undefined, so an i1 is truncated from an i8."""
        bits = max(w, 8)
        name = self.define_value(
            bits, f"load i{bits}, {POINTER} {address or self.emit_address(w)}, align {min(4, bits // 8)}"
        )
        if w == 1:
            self.define_value(1, f"trunc i8 {name} to i1")

    def emit_adjacent_accesses(self, w):
        """Emits adjacent accesses, at times reordered or interleaved, to exercise load/store merging."""
        rng, w = self.rng, max(w, 8)
        base, access = self.emit_address(w), rng.choice([self.emit_load, self.emit_store])
        indices = list(range(rng.randrange(2, 6)))
        for index in indices if rng.random() < 0.6 else rng.choices(indices, k=len(indices)):
            address = self.define_value(0, f"getelementptr i{w}, {POINTER} {base}, i32 {index}")
            rng.choice([access] * 8 + [self.emit_load, self.emit_store])(w, address=address)

    def emit_buffer_store(self):
        offset = self.define_used_value(32, f"and i32 {self.choose_operand(32)}, 8188")
        offset = self.rng.choice([offset, 0, 16, 4096, self.define_used_value(32, f"add i32 {offset}, 12")])
        resource = f"<4 x i32> <i32 4096, i32 1, i32 {self.rng.choice([4096, 65536])}, i32 822243244>"
        data, scalar_offset = self.choose_operand(32), self.rng.choice([0, 0, 8, 400])
        operands = f"i32 {data}, {resource}, i32 {offset}, i32 {scalar_offset}, i32 0"
        self.lines.append(f"call void @{BUFFER_STORE}({operands})")
