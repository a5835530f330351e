"""Seeded random integer functions, biased towards patterns that InstCombine folds."""

import random
import re

from verifier.ops.integer import ICMP_PREDICATES

FLAGS_BY_OPCODE = {
    "add": ["nsw", "nuw"], "sub": ["nsw", "nuw"], "mul": ["nsw", "nuw"], "and": [], "or": ["disjoint"], "xor": [],
    "shl": ["nsw", "nuw"], "lshr": ["exact"], "ashr": ["exact"],
    "udiv": ["exact"], "sdiv": ["exact"], "urem": [], "srem": [],
}  # fmt: skip
OPCODE_WEIGHTS = [8, 6, 3, 8, 6, 6, 4, 4, 2, 1, 0.4, 1, 0.4]
INTRINSICS = [
    "umin",
    "umax",
    "smin",
    "smax",
    "uadd.sat",
    "usub.sat",
    "sadd.sat",
    "ctpop",
    "abs",
    "ctlz",
    "cttz",
    "fshl",
]


class RandomFunctionBuilder:
    def __init__(self, rng, width, arguments):
        self.rng, self.width, self.lines = rng, width, []
        self.values = {width: list(arguments)}
        self.unused_values = []

    def choose_constant(self, width):
        rng = self.rng
        power = 1 << rng.randrange(width)
        value = rng.choice(
            [0, 1, 1, -1, -1, 2, power, power - 1, -power, rng.randrange(-9, 17), rng.getrandbits(width)]
        )
        half = 1 << width - 1
        return str((value + half) % (2 * half) - half) if width > 1 else rng.choice(["true", "false"])

    def choose_value(self, width):
        """Prefers a value that has no uses yet, so that little of the function is dead."""
        candidates = self.values.get(width)
        if not candidates:
            return self.emit_icmp() if width == 1 else self.emit_cast(self.width, width)
        unused_names = [name for name, bits in self.unused_values if bits == width]
        name = self.rng.choice(unused_names if unused_names and self.rng.random() < 0.75 else candidates[-6:])
        self.unused_values = [entry for entry in self.unused_values if entry[0] != name]
        return name

    def choose_operand(self, width):
        return self.choose_constant(width) if self.rng.random() < 0.5 else self.choose_value(width)

    def emit_instruction(self, width, text):
        name = f"%t{len(self.lines)}"
        self.lines.append(f"  {name} = {text}")
        self.values.setdefault(width, []).append(name)
        self.unused_values.append((name, width))
        return name

    def emit_binary_op(self, width):
        rng = self.rng
        if width == 1:
            return self.emit_instruction(
                1, f"{rng.choice(['and', 'or', 'xor'])} i1 {self.choose_value(1)}, {self.choose_operand(1)}"
            )
        (opcode,) = rng.choices(list(FLAGS_BY_OPCODE), OPCODE_WEIGHTS)
        flags = "".join(f" {flag}" for flag in FLAGS_BY_OPCODE[opcode] if rng.random() < 0.12)
        a, b = self.choose_value(width), self.choose_operand(width)
        if opcode in ("shl", "lshr", "ashr") and rng.random() < 0.85:
            b = str(rng.randrange(1, width))
        elif opcode[1:] in ("div", "rem") and (b == "0" or rng.random() < 0.7):
            b = str(rng.choice([2, 3, 4, 5, 7, 8, 10, 16]))
        elif opcode == "sub" and rng.random() < 0.4:
            a, b = b, a
        return self.emit_instruction(width, f"{opcode}{flags} i{width} {a}, {b}")

    def emit_icmp(self):
        width = self.width
        predicate = self.rng.choice(list(ICMP_PREDICATES))
        return self.emit_instruction(
            1, f"icmp {predicate} i{width} {self.choose_value(width)}, {self.choose_operand(width)}"
        )

    def emit_cast(self, source_width, result_width):
        opcode = "trunc" if result_width < source_width else self.rng.choice(["zext", "sext"])
        return self.emit_instruction(
            result_width, f"{opcode} i{source_width} {self.choose_value(source_width)} to i{result_width}"
        )

    def emit_intrinsic(self, width):
        name, type_name = self.rng.choice(INTRINSICS), f"i{width}"
        arguments = [f"{type_name} {self.choose_value(width)}"]
        if name in ("abs", "ctlz", "cttz"):
            arguments.append(f"i1 {self.choose_constant(1)}")
        elif name != "ctpop":
            arguments += [
                f"{type_name} {self.choose_operand(width)}" for _ in range(2 if name == "fshl" else 1)
            ]
        return self.emit_instruction(
            width, f"call {type_name} @llvm.{name}.{type_name}({', '.join(arguments)})"
        )

    def emit_random_instruction(self):
        rng = self.rng
        width = rng.choice([bits for _, bits in self.unused_values[-2:]] or [self.width])
        draw = rng.random()
        if width == 1 and draw < 0.7:
            if draw < 0.2:
                return self.emit_cast(1, self.width)
            arms = f"i{self.width} {self.choose_operand(self.width)}, i{self.width} {self.choose_operand(self.width)}"
            return self.emit_instruction(self.width, f"select i1 {self.choose_value(1)}, {arms}")
        if draw < 0.68 or width == 1:
            return self.emit_binary_op(width)
        if draw < 0.8:
            return self.emit_icmp()
        if draw < 0.92:
            other_width = rng.choice([bits for bits in (8, 16, 32, 64) if bits != width])
            return self.emit_cast(width, other_width if width == self.width else self.width)
        return self.emit_intrinsic(width)


def generate_function(rng, name, size):
    width = rng.choice([8, 8, 16, 32, 32, 32, 64])
    arguments = [f"%{letter}" for letter in "abc"[: rng.randint(1, 3)]]
    builder = RandomFunctionBuilder(rng, width, arguments)
    while len(builder.lines) < size:
        builder.emit_random_instruction()
    while len(builder.unused_values) > 1 or builder.unused_values[0][1] != width:
        _, bits = builder.unused_values[-1]
        if bits != width:
            builder.values[bits].append(builder.unused_values[-1][0])
            builder.emit_cast(bits, width)
        elif (
            len(unused_names := [value_name for value_name, size in builder.unused_values if size == width])
            > 1
        ):
            builder.unused_values = [
                entry for entry in builder.unused_values if entry[0] not in unused_names[:2]
            ]
            builder.emit_instruction(
                width,
                f"{rng.choice(['add', 'xor', 'or', 'sub'])} i{width} {unused_names[0]}, {unused_names[1]}",
            )
        else:
            builder.unused_values.reverse()
    attribute = " noundef" if rng.random() < 0.5 else ""
    parameters = ", ".join(f"i{width}{attribute} {argument}" for argument in arguments)
    body = "\n".join(builder.lines)
    return f"define i{width} @{name}({parameters}) {{\n{body}\n  ret i{width} {builder.unused_values[0][0]}\n}}\n"


def generate_module(seed, count, sizes=(3, 12)):
    """A module of `count` functions. Half of them take arguments that may be undef or poison."""
    rng = random.Random(seed)
    return "\n".join(generate_function(rng, f"f{i}", rng.randint(*sizes)) for i in range(count))


def generate_long_function(seed, size, segment_size=40):
    """One block of about `size` instructions, in segments that load their inputs and store their results."""
    rng, lines = random.Random(seed), []
    while len(lines) < size:
        header, *body, result, _ = re.sub(
            r"%(\w+)", rf"%\1.{len(lines)}", generate_function(rng, "f", segment_size)
        ).splitlines()
        lines += [
            f"  {name} = load volatile {type_name}, ptr %p"
            for type_name, name in re.findall(r"(i\d+)[a-z ]* (%[\w.]+)", header)
        ]
        lines += [*body, result.replace("ret", "store volatile") + ", ptr %p"]
    return "\n".join(["define void @f(ptr %p) {", *lines, "  ret void", "}\n"])


def vectorize_module(text, lanes=2):
    """Makes each integer type of the generated module `text` a vector of `lanes`, and each constant a splat."""

    def vectorize_line(text):
        text = re.sub(r"(@llvm\.(?:abs|ctlz|cttz)\..*), i1 (\w+)\)", r"\1, FLAG_\2)", text)
        text = re.sub(r"(i\d+) (%\w+|-?\d+), (-?\d+|true|false)$", r"\1 \2, splat (\1_ \3)", text)
        text = re.sub(r"\b(i\d+) (-?\d+|true|false)\b", r"\1 splat (\1_ \2)", text)
        text = re.sub(r"\.(i\d+)\(", rf".v{lanes}\1(", text)
        text = re.sub(r"\b(i\d+)\b", rf"<{lanes} x \1>", text)
        return re.sub(r"(i\d+)_", r"\1", text).replace("FLAG_", "i1 ")

    return "".join(vectorize_line(line) + "\n" for line in text.splitlines())
