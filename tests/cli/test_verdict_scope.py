"""A verdict reports exactly the scope of its proof, and no part of an input is skipped silently."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from testlib.command import run_verify
from verifier import api

CTPOP_FITS_BYTE = "Name: ctpop-fits-byte\n%p = ctpop %x\n%r = and %p, 255\n=>\n%r = %p\n"
ADD_ZERO = "%r = add %x, 0\n=>\n%r = %x\n"
#: Correct at every width, but no parametric-width procedure supports it.
LISTED_WIDTHS_RULE = "Name: listed\n%r = and (urem (or %x, -1), 3), 2\n=>\n%r = and %x, 0\n"


def prove_rule(text, **options):
    (result,) = api.prove(api.loads(text.replace(" ; ", "\n")), jobs=1, cache=False, **options)
    return result


def format_function(name, body="ret i8 %x", parameters="i8 %x", result="i8", attributes=""):
    return f"define {result} @{name}({parameters}) {attributes} {{\n{body.replace(' ; ', '\n')}\n}}\n"


def verify_json(*arguments, **options):
    process = run_verify(*arguments, "--json", "--jobs", 1, "--no-termination", **options)
    return process.returncode, json.loads(process.stdout)["results"]


@pytest.mark.parametrize(
    ("text", "expected_widths"),
    [
        ("%r = add i8 %x, 0 ; => ; %r = %x", "8"),
        ("%r = icmp eq (zext i8 %x to i32), 256 ; => ; %r = false", "8,32"),
        ("%r = and i1 %x, %x ; => ; %r = %x", "1"),
        ("%r = trunc (zext %x to i16) ; => ; %r = %x", "1-15"),
        ("Pre: 1 < width(%x) <= 64 ; " + ADD_ZERO, "2-64"),
        ("Pre: !(width(%x) > 300) ; " + ADD_ZERO, "1-300"),
        ("Pre: width(%x) == 16 || width(%x) == 1000 ; " + ADD_ZERO, "16,1000"),
        ("Pre: width(%x) / 8 < 3 ; " + ADD_ZERO, "1-23"),
        ("Pre: width(%x) <= 5000 ; " + ADD_ZERO, "1-4096"),
        (
            "Pre: (C == 0 && width(%x) == 8) || (C == 0 && width(%x) == 4) ; %r = add %x, C ; => ; %r = %x",
            "4,8",
        ),
        ("Pre: C == -1 && countPopulation(C) u< 6 && width(%x) > 3 ; %r = and %x, C ; => ; %r = %x", "4-5"),
        ("Pre: width(%x) <= 32 ; %r = trunc (zext %x) ; => ; %r = %x", "1-32"),
        (
            "Pre: width(%z) == 2 * width(%x) && width(%z) < 9 ; %z = zext %x ; %r = trunc %z ; => ; %r = %x",
            "1-4,6,8",
        ),
    ],
)
def test_bounded_rule_reports_its_widths(text, expected_widths):
    result = prove_rule(text)
    assert (result.verdict, result.all_widths, result.widths) == ("proved", False, expected_widths)
    assert result.coverage.widths is None  # The ledger and the rewriter still get every admitted typing.


@pytest.mark.parametrize(
    "text",
    [
        ADD_ZERO,
        "Pre: width(%x) > 5000 || width(%x) == 8 ; " + ADD_ZERO,
        "Pre: isPowerOf2(width(%x)) ; " + ADD_ZERO,
        "Pre: width(%x) % 24 == 5 ; " + ADD_ZERO,
        "Pre: C == 0 || width(%x) == 1 ; %r = or (and %x, C), %x ; => ; %r = %x",
        "Pre: width(%z) == 2 * width(%x) ; %z = zext %x ; %r = trunc %z ; => ; %r = %x",
        "Pre: width(%z) == 3 * width(%x) ; %z = zext %x ; %r = trunc %z ; => ; %r = %x",
    ],
)
def test_unbounded_rule_reports_all_widths(text):
    result = prove_rule(text)
    assert (result.all_widths, result.widths) == (True, "")


def test_every_format_reports_the_same_widths_with_and_without_the_cache(tmp_path):
    (tmp_path / "a.opt").write_text("Name: bounded\nPre: 1 < width(%x) <= 64\n" + ADD_ZERO)
    (tmp_path / "b.ll").write_text(format_function("src") + format_function("tgt"))
    reports = [f"--report=report.{suffix}" for suffix in ("html", "md", "xml")]
    for _ in range(2):
        output = run_verify("a.opt", "b.ll", "--jobs", 1, "--no-termination", *reports, cwd=tmp_path).stdout
        for content in (output, (tmp_path / "report.md").read_text(), (tmp_path / "report.xml").read_text()):
            assert ("widths 2-64" in content, "at i8" in content, "all widths" in content) == (
                True,
                True,
                False,
            )
        html = (tmp_path / "report.html").read_text()
        assert ('"widthNote":"widths 2-64"' in html, '"allWidths"' in html) == (True, False)
    _, results = verify_json("a.opt", "b.ll", cwd=tmp_path)
    assert [(row["cached"], row["all_widths"], row["widths"]) for row in results] == [
        (True, False, "2-64"),
        (True, False, "8"),
    ]
    assert "1 proved at i8" in run_verify("b.ll", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("text", "expected_width"),
    [
        (CTPOP_FITS_BYTE, 256),
        ("%r = icmp ugt (ctlz %x), 700 ; => ; %r = false", 701),
        ("%r = lshr (cttz %x), 12 ; => ; %r = 0", 4096),
        ("%r = icmp eq (ctpop %x), 77 ; => ; %r = icmp eq (ctpop %x), 78", 77),
        ("%r = and (ctpop (zext %x)), 511 ; => ; %r = zext (ctpop %x)", 512),
        ("%r = and (ctpop (freeze %x)), 255 ; => ; %r = ctpop (freeze %x)", 256),
    ],
)
def test_rule_that_fails_only_at_wide_types_is_refuted(text, expected_width):
    result = prove_rule(
        "Pre: width(%x) > 11 ; " + text.removeprefix("Name: ctpop-fits-byte\n"), widths=[12, 13], timeout=300
    )
    assert result.verdict == "refuted"
    assert result.counterexample.rows[0].value.startswith(f"i{expected_width} ")


def test_any_width_refutes_a_pair_at_i256():
    ctpop = "%p = call i32 @llvm.ctpop.i32(i32 %x) ; "
    module = format_function("src", ctpop + "%r = and i32 %p, 255 ; ret i32 %r", "i32 %x", "i32")
    module += format_function("tgt", ctpop + "ret i32 %p", "i32 %x", "i32")
    status, (result,) = verify_json("-", "--any-width", input=module)
    assert (status, result["verdict"], result["counterexample"]["source"]["%p"]) == (1, "refuted", "i256 256")


def test_released_ledger_with_every_width_kind_passes_locked(tmp_path):
    """The sample was written by a release that reported fixed and bounded rules as all widths."""
    project = shutil.copytree(Path(__file__).with_name("format-1-widths"), tmp_path / "project")
    status, results = verify_json("rules.opt", "--locked", cwd=project)
    assert status == 0
    assert [(row["width_kind"], row["widths"]) for row in results] == [
        ("fixed", "8"),
        ("bounded", "2-64"),
        ("bounded", "1-15"),
        ("unbounded", ""),  # That release proved it only at listed widths.
    ]
    assert verify_json("rules.opt", "--update", cwd=project)[0] == 0
    assert "1-64,128" not in (project / "proofs/ledger.txt").read_text()


def run_export(text, *arguments):
    return run_verify("export", "-", "--jobs", 1, *arguments, input=text)


@pytest.mark.parametrize("format", ["ll", "smt2", "lit"])
def test_export_rejects_a_width_outside_the_proof_scope(format):
    for text in (LISTED_WIDTHS_RULE, CTPOP_FITS_BYTE):
        process = run_export(text, "--format", format, "--width", 256, "--widths", "1-8")
        assert (process.returncode, process.stdout, "not written" in process.stderr) == (1, "", True)
    assert run_export(LISTED_WIDTHS_RULE, "--format", format, "--width", 8, "--widths", "1-8").returncode == 0


def test_export_writes_any_width_at_which_an_all_width_rule_fires():
    assert "define i256 @src(" in run_export(ADD_ZERO, "--width", 256).stdout
    process = run_export("Pre: width(%x) <= 64\n" + ADD_ZERO, "--width", 256)
    assert ("define i64 @src(" in process.stdout, "written at i64" in process.stderr) == (True, True)


def test_export_of_several_rules_is_one_valid_module(llvm):
    rule = "Name: 1 src/rule\nPre: C == 0\n%r = umax %x, C\n=>\n%r = %x\n"
    module = run_export(rule + rule + "Name: wrong\n%r = umax %x, 1\n=>\n%r = %x\n").stdout
    subprocess.run([llvm("opt"), "-disable-output"], input=module, text=True, check=True)
    _, results = verify_json("-", input=module)
    assert [row["verdict"] for row in results] == ["proved", "proved", "refuted"]


def test_export_rejects_llvm_ir_input():
    process = run_export(format_function("src") + format_function("tgt"))
    assert (process.returncode, process.stdout, process.stderr.count("takes rules")) == (2, "", 1)


def test_every_src_tgt_naming_convention_forms_a_pair():
    names = ["src", "src_a", "src2", "fold_src", "fold.src.1", '"a src"']
    module = "".join(
        format_function(name) + format_function(name.replace("src", "tgt"), "ret i8 0") for name in names
    )
    _, results = verify_json("-", input=module)
    assert [(row["name"], row["verdict"]) for row in results] == [
        (name.strip('"'), "refuted") for name in names
    ]


def test_function_outside_every_pair_is_an_error_unless_a_pair_calls_it():
    format_call = "%r = call i8 @{}(i8 %x) ; ret i8 %r".format
    module = (
        format_function("src", format_call("outer"))
        + format_function("tgt")
        + format_function("outer", format_call("srcloc"))
        + format_function("srcloc")
    )
    module += (
        format_function("before", format_call("before"))
        + format_function("lone_tgt")
        + format_function("main")
    )
    status, results = verify_json("-", input=module)
    assert (status, results[0]["verdict"]) == (2, "unknown")
    assert [re.search(r"error: (@\w+)", row["message"])[1] for row in results[1:]] == [
        "@before",
        "@lone_tgt",
        "@main",
    ]


def test_against_reports_functions_defined_in_only_one_module(tmp_path):
    (tmp_path / "a.ll").write_text(format_function("both") + format_function("removed"))
    (tmp_path / "b.ll").write_text(format_function("added") + format_function("both"))
    status, results = verify_json("a.ll", "--against", "b.ll", cwd=tmp_path)
    assert status == 2
    assert [(row["name"], row["file"], row["verdict"]) for row in results] == [
        ("both", "a.ll", "proved"),
        ("removed", "a.ll", "invalid"),
        ("added", "b.ll", "invalid"),
    ]


def test_target_with_an_unmodelled_construct_is_not_proved():
    format_call = "%r = {} i8 @llvm.bitreverse.i8(i8 {} %x) {} ; ret i8 %x".format
    cases = {
        "speculatable": {"attributes": "speculatable"},
        "naked": {"attributes": "naked", "body": "unreachable"},
        "prologue": {"attributes": "prologue i8 1"},
        "prefix": {"attributes": "prefix i8 1"},
        "gc": {"attributes": 'gc "shadow-stack"'},
        "addrspace": {"attributes": "addrspace(1)"},
        "!custom": {"attributes": "!custom !{}"},
        "calling convention": {"result": "fastcc i8"},
        "signext": {"parameters": "i8 signext %x"},
        "zeroext": {"result": "zeroext i8"},
        "returned": {"parameters": "i8 returned %x", "body": "ret i8 0"},
        "coldcc": {"body": format_call("call coldcc", "", "")},
        "'noreturn'": {"body": format_call("call", "", "noreturn")},
        "'returned'": {"body": format_call("call", "returned", "")},
        'operand bundle "deopt"': {"body": format_call("call", "", '[ "deopt"() ]')},
        "metadata '!custom'": {"body": format_call("call", "", ", !custom !{}")},
        "parameters and result": {"parameters": "i8 %x, ..."},
    }
    module = "".join(
        format_function(f"src{i}") + format_function(f"tgt{i}", **case)
        for i, case in enumerate(cases.values())
    )
    _, results = verify_json("-", input=module)
    for expected, result in zip(cases, results, strict=True):
        assert result["verdict"] in ("unsupported", "invalid"), expected
        assert expected in result["message"].splitlines()[0]


def test_noreturn_target_that_returns_is_refuted():
    _, (result,) = verify_json(
        "-", input=format_function("src") + format_function("tgt", attributes="noreturn")
    )
    assert (result["verdict"], result["counterexample"]["kind"]) == ("refuted", "ub")


@pytest.mark.parametrize("target_type", ["[2 x i8]", "<{ i8, i8 }>"])
def test_aggregates_of_the_same_members_are_different_types(target_type):
    module = format_function("src", parameters="i8 %x, { i8, i8 } %y") + format_function(
        "tgt", parameters=f"i8 %x, {target_type} %y"
    )
    assert verify_json("-", input=module)[1][0]["verdict"] == "invalid"


def test_pair_with_an_undefined_source_gets_a_warning(tmp_path):
    sources = {
        "%a = and i8 %x, 3 ; %c = icmp ugt i8 %a, 7 ; call void @llvm.assume(i1 %c) ; ret i8 %x": "undefined",
        "unreachable": "undefined",
        "%r = udiv i8 %x, undef ; ret i8 %r": "undefined",
        "%a = or i8 %x, 8 ; %r = shl i8 1, %a ; ret i8 %r": "poison",
        "%a = mul i8 %x, 37 ; %c = icmp eq i8 %a, 91 ; call void @llvm.assume(i1 %c) ; ret i8 42": None,
    }
    module = "".join(
        format_function(f"src{i}", body) + format_function(f"tgt{i}", "ret i8 42")
        for i, body in enumerate(sources)
    )
    (tmp_path / "a.ll").write_text(module)
    for _ in range(2):  # The second run reads the cache.
        status, results = verify_json("a.ll", "--report=a.xml", "--report=a.md", cwd=tmp_path)
        kinds = [row["warnings"][0].split()[4].rstrip(":") if row["warnings"] else None for row in results]
        assert (status, kinds) == (0, list(sources.values()))
    assert ElementTree.parse(tmp_path / "a.xml").getroot().get("failures") == "0"
    assert (tmp_path / "a.md").read_text().count("### undefined-source") == 4
    assert "warning: the source is always undefined" in run_verify("a.ll", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("%r = udiv %x, (and %y, 0) ; => ; %r = 1", ["always undefined"]),
        ("Pre: C u>= width(%x) ; %r = shl %x, C ; => ; %r = 1", ["always poison"]),
        ("Pre: C u>= width(%x) ; %r = shl %x, C ; => ; %r = poison", []),
        ("%r = udiv %x, %x ; => ; %r = 1", []),
    ],
)
def test_rule_with_an_undefined_source_gets_a_warning(text, expected):
    result = prove_rule(text)
    assert result.verdict == "proved"
    assert [re.search(r"always \w+", warning)[0] for warning in result.warnings] == expected


@pytest.mark.parametrize(
    ("target", "parameters", "expected_step", "expected_names"),
    [
        ("br i1 %c, label %a, label %a ; a: ; %r = add i8 %x, 0 ; ret i8 %r", "i1 %c", "br i1 %c", ["br"]),
        (
            "%a = add i8 %x, 0 ; %b = udiv i8 1, %a ; %r = add i8 %x, 0 ; ret i8 %r",
            "i1 %c",
            "%b = udiv",
            ["%a", "%b"],
        ),
        ("%r = add i8 %x, 0 ; ret i8 %r", "i1 noundef %c", "i1 noundef %c", ["i1"]),
    ],
)
def test_counterexample_stops_at_undefined_behaviour(target, parameters, expected_step, expected_names):
    module = format_function("src", parameters="i8 %x, i1 %c") + format_function(
        "tgt", target, f"i8 %x, {parameters}"
    )
    counterexample = verify_json("-", input=module)[1][0]["counterexample"]
    assert expected_step in counterexample["summary"]
    assert [name.split()[0] for name in counterexample["target"]] == [*expected_names, "result"]


@pytest.mark.parametrize(
    "text",
    [
        *[
            f"Pre: {precondition} ; {ADD_ZERO}"
            for precondition in (
                "isFreeToInvert(%x)", "isSplat(%x, 8)", "nearestLogBase2(%x) == 0", "hasNUses(%x, 2)",
                "cpu(gfx942)", "cpu(gfx90a)", "cpu(gfx1101)", "has(v_add_f32)", "legal(frexp, %x)",
            )
        ],
        *[
            f"%r = {opcode} %x, %x ; => ; %r = %x"
            for opcode in (
                "frexp", "llvm.sin", "smul.fix", "ds_store_b32", "s_and_saveexec_b64", "v_msad_u8", "v_cmpx_eq_u32",
            )
        ],
    ],
)  # fmt: skip
def test_known_unmodelled_name_is_unsupported_and_gets_no_hint(text):
    result = prove_rule(text)
    assert (result.verdict, "did you mean" in result.message) == ("unsupported", False)


@pytest.mark.parametrize(
    ("typo", "expected"), [("v_cndmsk_b32", "v_cndmask_b32"), ("lshrr", "lshr"), ("umni", "umin")]
)
def test_misspelled_opcode_gets_a_hint(typo, expected):
    assert f"did you mean '{expected}'" in prove_rule(f"%r = {typo} %x, %x ; => ; %r = %x").message


@pytest.mark.parametrize(
    ("cpu", "expected"),
    [("gfx942", "use one of"), ("gfx906", "use one of"), ("gxf900", "did you mean 'gfx900'")],
)
def test_only_a_misspelled_cpu_gets_a_hint(cpu, expected):
    with pytest.raises(api.InputError) as error:
        api.compile(format_function("f"), cpu)
    assert error.value.hint.startswith(expected)
