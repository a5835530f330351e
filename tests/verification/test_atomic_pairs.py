import pytest

from tests.verification.test_pairs import verify_bodies

TAGS = '!0 = !{!"a", !"b"}\n!1 = !{!"a", !"c"}\n!2 = !{!"a", !"b"}'


@pytest.mark.parametrize(
    ("source", "target", "verdict"),
    [
        ("add P i8 0 seq_cst", "or P i8 0 seq_cst", "proved"),
        ("max P i8 -128 seq_cst", "and P i8 -1 seq_cst", "proved"),
        ("add P i8 1 seq_cst", "or P i8 0 seq_cst", "unknown"),
        ("add P i8 0 seq_cst", "or P i8 0 monotonic", "unknown"),
        ("or P i8 -1 seq_cst", "xchg P i8 -1 seq_cst", "proved"),
        ("xchg P i8 -1 seq_cst", "or P i8 -1 seq_cst", "unknown"),
        ("max P i8 -1 seq_cst", "xchg P i8 -1 seq_cst", "unknown"),
        ("volatile add P i8 0 seq_cst", "or P i8 0 seq_cst", "unknown"),
        ("fsub P float 0.0 seq_cst", "fadd P float -0.0 seq_cst", "proved"),
        ("fsub P float 0.0 seq_cst", "fadd P float 0.0 seq_cst", "unknown"),
        ("fsub P half 0xH0001 seq_cst", "fadd P half 0xH8001 seq_cst", "unknown"),
        ("add P i8 0 seq_cst, !mmra !0", "or P i8 0 seq_cst, !mmra !2", "proved"),
        ("or P i8 0 seq_cst, !mmra !0", "or P i8 0 seq_cst, !mmra !1", "unknown"),
        ("or P i8 0 seq_cst", "or P i8 0 seq_cst, !mmra !0", "unknown"),
    ],
)
def test_atomicrmw_is_replaced_only_by_a_refinement(source, target, verdict):
    bodies = [f"%r = atomicrmw {text.replace('P', 'ptr %p,')} ; ret void" for text in (source, target)]
    assert verify_bodies("void (ptr %p)", *bodies, prelude=TAGS).verdict == verdict
