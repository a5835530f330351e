"""The validator has its own semantics for what the code generator expands."""

from verifier.amdgpu.codegen import expand
from verifier.cli.main import run_cli
from verifier.ir.instructions import StoreInst

COPY = """
define void @copy(ptr addrspace(1) %p, ptr addrspace(1) %q) {
  call void @llvm.memcpy.p1.p1.i64(ptr addrspace(1) align 4 %p, ptr addrspace(1) align 4 %q, i64 8, i1 false)
  ret void
}
"""


def compile_with_validation(directory):
    (directory / "copy.ll").write_text(COPY)
    arguments = [
        str(directory / "copy.ll"),
        "--mcpu",
        "gfx900",
        "--validate",
        "-o",
        str(directory / "copy.s"),
    ]
    return run_cli(["compile", *arguments])


def test_correct_memcpy_expansion_is_proved(tmp_path):
    assert compile_with_validation(tmp_path) == 0


def test_memcpy_expansion_without_its_last_store_is_refuted(tmp_path, monkeypatch, capfd):
    expand_correctly = expand._expand_memory_intrinsic

    def expand_without_last_store(builder, call):
        expand_correctly(builder, call)
        stores = [
            instruction
            for instruction in builder.function.list_instructions()
            if isinstance(instruction, StoreInst)
        ]
        builder.function.erase_instruction(stores[-1])

    monkeypatch.setattr(expand, "_expand_memory_intrinsic", expand_without_last_store)
    assert compile_with_validation(tmp_path) == 1
    output = "".join(capfd.readouterr())
    assert "refuted" in output
    assert "memory at %q" in output
    assert not (tmp_path / "copy.s").exists()
