"""The command-line interface of `verify run`."""

import json

import pytest

from verifier.cli.main import run_cli

ADD = "define i32 @add(i32 %a, i8 signext %b) {\n%w = sext i8 %b to i32\n%r = add i32 %a, %w\nret i32 %r\n}"
WAIT, RETURN = "s_waitcnt vmcnt(0) expcnt(0) lgkmcnt(0)", "s_setpc_b64 s[30:31]"
LOAD = "global_load_dword v2, v[0:1], off"
POINTER_OPTIONS = "--set v[0:1]=0x1000 --memory 0x1000=7,8"


@pytest.fixture
def emulate(tmp_path, monkeypatch, capsys):
    """Runs `verify run` on `lines`, and returns the exit status and stdout followed by stderr."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.ll").write_text(ADD)

    def run_command(lines, options=""):
        (tmp_path / "code.s").write_text("\n".join(lines))
        status = run_cli(["run", "code.s", "--mcpu", "gfx900", *options.split()])
        return status, "".join(capsys.readouterr())

    return run_command


def test_json_reports_per_lane_values_and_masks(emulate):
    status, output = emulate(
        ["v_add_co_u32 v2, vcc, s0, v0"], "--set s0=-2 --set v0=1,2,3 -p v2 -p vcc --json"
    )
    assert status == 0
    assert json.loads(output)["registers"] == {"v2": ["0xffffffff", "0x0", "0x1"], "vcc": "0x6"}


def test_memory_is_loaded_and_stored(emulate):
    lines = [LOAD, "s_waitcnt vmcnt(0)", "global_store_short v[0:1], v2, off offset:-2"]
    status, output = emulate(lines, "--set v[0:1]=0x1000:4 --lanes 2 --memory 0x1000=7,0x10008 -p v2")
    assert (status, output.splitlines()[2:]) == (
        0,
        ["store i16 [0xffe] = 0x0007 (7)  lane 0, line 3", "store i16 [0x1002] = 0x0008 (8)  lane 1, line 3"],
    )


def test_ir_option_binds_arguments_and_result(emulate, compile_ir):
    status, output = emulate([compile_ir("gfx900", ADD)], "--ir in.ll -a 40,1 -a b=-3")
    assert (status, output) == (
        0,
        "result = 0x00000025 (37)  lane 0\nresult = 0xfffffffe (4294967294, -2)  lane 1\n",
    )


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        (["v_mov_b32 v0, v1"], "", "code.s:1:1: fault: v1 is read, but holds no defined value"),
        (["s_cselect_b32 s0, 1, 2"], "", "scc is read"),
        ([LOAD, "v_mov_b32 v3, v2"], POINTER_OPTIONS, "code.s:2:1: fault: v2 is read before a wait"),
        ([LOAD, "v_mov_b32 v2, 0"], POINTER_OPTIONS, "v2 is overwritten before a wait"),
        (
            [LOAD, LOAD.replace("v2", "v3"), "s_waitcnt vmcnt(1)", "v_not_b32 v4, v3"],
            POINTER_OPTIONS,
            "v3 is read before",
        ),
        (["s_load_dword s2, s[0:1], 0", "s_not_b32 s3, s2"], "-s s[0:1]=0 --fill 0", "lgkmcnt(0)"),
        ([LOAD + " offset:8"], POINTER_OPTIONS, "the byte at 0x1008 is loaded, but is uninitialized"),
        (
            [WAIT, "v_mov_b32 v40, 0", RETURN],
            "--ir in.ll -a 1 -a 2",
            "callee-saved register v40 is clobbered",
        ),
        (["v_not_b32 v0, v0", RETURN], "--ir in.ll -a 1 -a 2", "the caller's load"),
        ([WAIT, "s_endpgm"], "--ir in.ll -a 1 -a 2", "must end with s_setpc_b64"),
        (["v_interp_p1_f32 v0, v1, attr0.x"], "", "unsupported"),
    ],
)
def test_fault_is_reported_with_status_1(lines, options, message, emulate):
    status, output = emulate(lines, options)
    assert status == 1
    assert message in output


def test_lenient_option_allows_undefined_registers(emulate):
    assert emulate(["v_xor_b32 v0, v1, v1"], "--lenient") == (0, "v0 = 0x00000000 (0)\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--set v999=1", "no register 'v999'"),
        ("--set =1", "no register ''"),
        ("--set s0=1,2", "one value for the whole wave"),
        ("--set v0=0x100000000", "fits 32 bits"),
        ("--set v0=1,2 --lanes 3", "2 values, but 3 lanes"),
        ("--lanes 65", "1 to 64"),
        ("--exec 0", "at least one bit"),
        ("--memory 12", "cannot read --memory"),
        ("--fill 256", "fits 8 bits"),
        ("--arg 1", "needs the function's signature"),
        ("--ir in.ll -a 1", "%b has no value"),
        ("--ir in.ll -a c=1", "no argument %c"),
        ("--ir missing.ll", "missing.ll"),
        ("--function g", "no function 'g'"),
        ("--mcpu gfx901", "unknown CPU"),
    ],
)
def test_usage_error_exits_with_status_2(options, message, emulate):
    status, output = emulate([WAIT, RETURN], options)
    assert status == 2
    assert message in output
