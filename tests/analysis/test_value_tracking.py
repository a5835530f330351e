from verifier.analysis.value_tracking import ValueTracking
from verifier.ir.parser.module import load_module
from verifier.rewrite.target_info import TargetInfo


class SingleDivergentArgumentTarget(TargetInfo):
    def is_divergent(self, value):
        return None if value.instruction else value.name == "%v"

    def get_known_zeros(self, value):
        return ~15 if value.name == "%v" else 0


def analyze_function(body, declarations=""):
    (function,) = load_module(
        f"define i8 @f(i8 %v, i8 noundef %s, i8 range(i8 0, 4) %n) {{\n{body}\n}}\n{declarations}"
    ).functions
    return (
        function,
        ValueTracking(function, SingleDivergentArgumentTarget()),
        {value.name: value for value in function.list_instructions() + function.arguments},
    )


def test_replacing_uses_invalidates_analyses_of_transitive_users():
    function, facts, values = analyze_function("%a = add i8 %v, 1\n%r = xor i8 %a, 1\nret i8 %r")
    r = values["%r"]
    assert (facts.compute_known_bits(r)[0], facts.is_divergent(r), facts.may_be_undef(r)) == (
        0xE0,
        True,
        True,
    )
    function.replace_all_uses(values["%v"], values["%s"])
    assert (facts.compute_known_bits(r)[0], facts.is_divergent(r), facts.may_be_undef(r)) == (0, False, False)


def test_poison_comes_from_flags_and_shift_amounts():
    _, facts, values = analyze_function(
        "%a = shl i8 %s, 7\n%b = shl i8 1, %s\n%c = add nsw i8 %s, 1\nret i8 %a"
    )
    assert [facts.may_be_poison(values[name]) for name in ("%a", "%b", "%c")] == [False, True, True]


def test_loop_phi_is_divergent_and_long_chain_does_not_recurse():
    chain = "\n".join(f"%x{i + 1} = add i8 %x{i}, %s" for i in range(3000))
    _, facts, values = analyze_function(
        f"e:\nbr label %l\nl:\n%x0 = phi i8 [0, %e], [%x3000, %l]\n{chain}\nbr label %l"
    )
    assert facts.is_divergent(values["%x3000"])
    assert facts.compute_known_bits(values["%x3000"]) == (0, 0, 1)


def test_known_bits_of_range_annotations_and_acyclic_phi():
    body = """e:
      %l = load i8, ptr null, !range !0
      %c = call range(i8 -2, 2) i8 @g()
      br i1 true, label %a, label %j
    a:
      br label %j
    j:
      %p = phi i8 [%n, %e], [8, %a]
      ret i8 %p"""
    function, facts, values = analyze_function(body, "declare i8 @g()\n!0 = !{i8 0, i8 2, i8 16, i8 18}")
    assert [facts.compute_known_bits(values[name]) for name in ("%l", "%c", "%p")] == [
        (0xEE, 0, 3),
        (0, 0, 7),
        (0xF4, 0, 4),
    ]
    function.replace_all_uses(values["%n"], values["%s"])
    assert facts.compute_known_bits(values["%p"]) == (0, 0, 1)


def test_dropping_flag_invalidates_known_bits():
    _, facts, values = analyze_function("%a = add nuw i8 %s, -128\n%r = lshr i8 %a, 7\nret i8 %r")
    assert facts.compute_known_bits(values["%r"])[1] == 1
    values["%a"].restrict_flags(0)
    assert facts.compute_known_bits(values["%r"])[1] == 0


def test_load_in_loop_with_divergent_exit_is_divergent():
    _, facts, values = analyze_function(
        """e:
          %once = load i8, ptr null
          br label %l
        l:
          %often = load volatile i8, ptr null
          %more = icmp ult i8 %often, %v
          br i1 %more, label %l, label %x
        x:
          %r = add i8 %often, 1
          %after = load i8, ptr null
          ret i8 %r"""
    )
    assert [facts.is_divergent(values[name]) for name in ("%once", "%r", "%after")] == [False, True, False]


def test_freeze_in_a_loop_is_divergent():
    _, facts, values = analyze_function(
        """entry:
          %before = freeze i8 %s
          br label %loop
        loop:
          %inside = freeze i8 %s
          %more = icmp ult i8 %inside, %v
          br i1 %more, label %loop, label %exit
        exit:
          %r = add i8 %inside, 1
          ret i8 %r"""
    )
    assert [facts.is_divergent(values[name]) for name in ("%before", "%r")] == [False, True]
