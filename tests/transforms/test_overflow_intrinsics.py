import pytest

from testlib.ir import canonicalize_text, load_rewritable_module
from verifier.ir.printer import print_module

STRUCT_USERS = {
    "return": "ret {i8, i1} %pair",
    "store": "store {i8, i1} %pair, ptr %p\nret {i8, i1} poison",
    "call": "call void @use({i8, i1} noundef %pair)\nret {i8, i1} poison",
    "bundle": 'call void @use({i8, i1} poison) ["tag"({i8, i1} %pair)]\nret {i8, i1} poison',
    "select": "%r = select i1 %carry, {i8, i1} %pair, {i8, i1} zeroinitializer\nret {i8, i1} %r",
    "freeze": "%r = freeze {i8, i1} %pair\nret {i8, i1} %r",
    "insertvalue": "%r = insertvalue {i8, i1} %pair, i1 true, 1\nret {i8, i1} %r",
    "phi": "br label %next\nnext:\n%r = phi {i8, i1} [%pair, %entry]\nret {i8, i1} %r",
    "unreachable": "ret {i8, i1} poison\ndead:\n%r = extractvalue {i8, i1} %pair, 0\nunreachable",
}


@pytest.mark.parametrize("user", STRUCT_USERS)
def test_overflow_struct_that_is_used_whole_is_not_split(user):
    text = (
        "declare void @use({i8, i1})\ndefine {i8, i1} @f(i8 %x, ptr %p) {\nentry:\n"
        "%pair = call {i8, i1} @llvm.uadd.with.overflow.i8(i8 %x, i8 30)\n"
        "%carry = extractvalue {i8, i1} %pair, 1\nstore i1 %carry, ptr %p\n" + STRUCT_USERS[user] + "\n}"
    )
    assert canonicalize_text(print_module(load_rewritable_module(text))) == canonicalize_text(text)


def test_overflow_struct_that_is_only_extracted_is_an_operation():
    text = """define i1 @f(i8 %x) {
      %pair = call {i8, i1} @llvm.smul.with.overflow.i8(i8 %x, i8 3)
      %carry = extractvalue {i8, i1} %pair, 1
      ret i1 %carry
    }"""
    pair, ret = load_rewritable_module(text).functions[0].list_instructions()
    assert (pair.op.name, ret.operands) == ("smulo", (pair.results[1],))
