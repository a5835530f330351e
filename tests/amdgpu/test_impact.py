"""`verify impact`, and the sizes that it reports."""

import json
import re
from pathlib import Path

import pytest

from testlib.amdgpu.differential import CORPUS, PAL, split_functions
from testlib.amdgpu.programs import generate_function
from verifier.amdgpu.codegen.code_size import compute_code_metrics
from verifier.amdgpu.opcode_registry import OPCODE_REGISTRY
from verifier.amdgpu.subtarget import CPUS
from verifier.cli.main import run_cli
from verifier.driver.impact import CodeComparator
from verifier.rewrite.library import RuleLibrary
from verifier.verification.batch import prove_rule_text

RULE_PATH, IR_PATH = (str(Path(__file__).parent / "impact" / f"umin.{suffix}") for suffix in ("opt", "ll"))


@pytest.fixture
def run_impact(capsys):
    def run_command(*arguments):
        status = run_cli(["impact", *map(str, arguments), "--jobs", "1"])
        return status, "".join(capsys.readouterr())

    return run_command


def parse_results(output):
    return {(result["name"], result["cpu"]): result for result in json.loads(output)["results"]}


def test_umin_fold_without_precondition_improves_only_i64(run_impact):
    status, output = run_impact(RULE_PATH, IR_PATH, "--json")
    results = parse_results(output)
    assert (status, len(results)) == (0, 2 * len(CPUS))
    for cpu in CPUS:
        narrow, wide = results["umin_i32", cpu], results["umin_i64", cpu]
        assert narrow["firings"] == wide["firings"] == {"umin-of-sub": 1}
        assert (wide["effect"], wide["before"]["valu"] - wide["after"]["valu"]) == ("better", 1)
        assert narrow["effect"] in ("equal", "worse")


def test_against_shipped_compares_only_the_precondition(run_impact):
    results = parse_results(
        run_impact(RULE_PATH, IR_PATH, "--json", "--against-shipped", "--mcpu", "gfx900")[1]
    )
    assert [result["effect"] for result in results.values()] == ["equal", "unchanged"]


def test_report_lists_regressions_first_and_diffs_last(run_impact):
    status, output = run_impact(RULE_PATH, IR_PATH, "--diff", "--mcpu", "gfx900", "--mcpu", "gfx1100")
    table, summary, *diffs = output.split("\n\n")
    effects = [row.split()[0] for row in table.splitlines()[1:]]
    assert (status, effects) == (0, ["worse", "better", "better", "equal", "total", "total"])
    assert summary == "'umin-of-sub' fired 4 times\n1 worse, 2 better, 1 equal"
    assert "\n-v_cmp_lt_u64" in diffs[1]


def test_without_excludes_builtin_rule_from_both_builds(run_impact, tmp_path):
    (tmp_path / "custom.opt").write_text(
        Path(RULE_PATH).read_text().replace("Name: umin-of-sub", "Name: custom")
    )
    arguments = tmp_path / "custom.opt", IR_PATH, "--json", "--mcpu", "gfx900"
    assert parse_results(run_impact(*arguments)[1])["umin_i64", "gfx900"]["effect"] == "unchanged"
    assert (
        parse_results(run_impact(*arguments, "--without", "umin-of-sub")[1])["umin_i64", "gfx900"]["effect"]
        == "better"
    )


def test_unsupported_function_does_not_suppress_other_results(run_impact, tmp_path):
    (tmp_path / "in.ll").write_text(
        "define float @f(float %x) { ret float %x }\n" + Path(IR_PATH).read_text()
    )
    status, output = run_impact(RULE_PATH, tmp_path, "--mcpu", "gfx900")
    assert status == 1
    assert "in.ll:1:1: an argument of type float" in output
    assert output.endswith("1 better, 1 equal, 1 unsupported\n")


@pytest.mark.parametrize(
    ("rule", "expected_status", "message"),
    [
        ("%r = umin %a, %b\n=>\n%r = %a", 1, "refuted"),
        ("%r = bswap %a\n=>\n%r = bswap (bswap (bswap %a))", 1, "without rewrite cycles"),
        ("%r = frob %a\n=>\n%r = %a", 2, "frob"),
    ],
)
def test_rules_are_verified_before_measurement(rule, expected_status, message, run_impact, tmp_path):
    (tmp_path / "new.opt").write_text(rule)
    status, output = run_impact(tmp_path / "new.opt", IR_PATH)
    assert status == expected_status
    assert message in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([IR_PATH, "--without", "umin-of-sbu"], "did you mean 'umin-of-sub'"),
        ([IR_PATH, "--mcpu", "gfx9"], "unknown CPU"),
        ([IR_PATH, "--mtriple", "x86_64--"], "not AMDGPU"),
        (["missing.ll"], "cannot read"),
    ],
)
def test_usage_error_exits_with_status_2(arguments, message, run_impact):
    status, output = run_impact(RULE_PATH, *arguments)
    assert status == 2
    assert message in output


@pytest.mark.parametrize("cpu", CPUS.values(), ids=CPUS)
def test_code_size_matches_llvm_mc(cpu, run_llvm_tool):
    texts = [text for path in CORPUS[3:] for text in split_functions(path.read_text())]
    library = RuleLibrary.load_builtin(OPCODE_REGISTRY)
    text = "".join(texts + [generate_function("bytes", index) for index in range(12)])
    builds = [
        comparison.after
        for comparison in CodeComparator((library, library), (), [cpu]).compare_module(text, "in.ll", PAL)
    ]
    assembly = "".join(f"f{index}:\n" + "\n".join(build.lines) + "\n" for index, build in enumerate(builds))
    encoded = run_llvm_tool("llvm-mc", f"-triple={PAL}", f"-mcpu={cpu.name}", "-show-encoding", text=assembly)
    parts = re.split(r"(?m)^f\d+:", encoded)[1:]
    sizes = ["".join(re.findall(r"encoding: (.*)", part)).count("0x") for part in parts]
    assert [build.size.bytes for build in builds] == sizes


def test_instruction_and_register_counts():
    lines = [
        "s_load_dwordx4 s[8:11], s[4:5], 0x0",
        "s_waitcnt lgkmcnt(0)",
        "s_add_u32 s0, s8, 1",
        "v_dual_mov_b32 v0, s0 :: v_dual_mov_b32 v3, 0",
        "s_setpc_b64 s[30:31]",
    ]
    assert compute_code_metrics(lines)._asdict() == {
        "instructions": 3,
        "valu": 1,
        "salu": 1,
        "vgprs": 4,
        "sgprs": 12,
    }


def test_documented_example_matches_output(run_impact, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    example = re.search(r"(?s)\$ verify impact ([^\n]*)\n(.*?)```", Path("docs/impact.md").read_text())
    assert run_impact(*example[1].split()) == (0, example[2])


@pytest.mark.parametrize("stage", OPCODE_REGISTRY.keyword_arguments["stage"])
def test_firings_are_counted_in_every_stage(stage):
    rule = f"Stage: {stage}\nName: custom\n%r = sub i32 (or %a, %b), (and %a, %b)\n=>\n%r = xor %a, %b"
    library = RuleLibrary.from_rules(prove_rule_text(rule, OPCODE_REGISTRY), OPCODE_REGISTRY)
    text = "define i32 @f(i32 %a, i32 %b) {\n%o = or i32 %a, %b\n%n = and i32 %a, %b\n%r = sub i32 %o, %n\nret i32 %r }"
    (comparison,) = CodeComparator((library, library), {"custom"}, [CPUS["gfx900"]]).compare_module(
        text, "in.ll"
    )
    assert comparison.after.firings == [("custom", 1)]
