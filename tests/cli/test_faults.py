"""Invalid input, resource limits and signals: a clear error, no data loss and no orphaned process."""
# ruff: noqa: E501

import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from testlib.command import run_verify

FUNCTION = "define i32 @src(i32 %a) {\n  %r = add i32 %a, 1\n  ret i32 %r\n}\n"
RULE = "Name: zero\n%r = add %x, 0\n=>\n%r = %x\n"
#: A correct rule that only bit-blasting supports. Its proof takes minutes.
SLOW_RULE = "%r = mul i64 (xor %x, %y), (or %x, %y)\n=>\n%r = mul (sub (or %x, %y), (and %x, %y)), (add (xor %x, %y), (and %x, %y))\n"
IR_COMMANDS = [(), ("combine",), ("compile", "--mcpu", "gfx900")]
BAD_IR = {
    "empty": (" \n", "in.ll: error: the file is empty"),
    "truncated": (FUNCTION[:40], "in.ll:2:15: error: expected value"),
    "nested": (FUNCTION + "@g = external global " + "[1 x " * 200_000, "in.ll:5:5022: error: brackets nest"),
    "number": (FUNCTION.replace(", 1", ", " + "9" * 2_000_000), "in.ll:2:20: error: a number is longer"),
    "hexadecimal": (
        FUNCTION.replace(", 1", ", u0x" + "f" * 2_000_000),
        "in.ll:2:20: error: a number is longer",
    ),
}
requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and /dev/full")


@pytest.mark.parametrize("command", IR_COMMANDS, ids=str)
@pytest.mark.parametrize("name", BAD_IR)
def test_invalid_ir_is_rejected_with_its_position(name, command, tmp_path):
    text, expected_message = BAD_IR[name]
    (tmp_path / "in.ll").write_text(text)
    process = run_verify(*command, tmp_path / "in.ll")
    assert process.returncode == 2
    assert expected_message in process.stdout + process.stderr


def test_input_limits_ignore_strings_and_comments():
    data = "(" * 2000 + "9" * 30_000
    process = run_verify(
        "combine", "-", input=f'; {data}\n@g = global [{len(data)} x i8] c"{data}"\n{FUNCTION}'
    )
    assert (process.returncode, data in process.stdout) == (0, True)


@requires_linux
def test_oversized_token_is_rejected_within_a_memory_limit():
    process = run_verify(
        "-", input="x" * 30_000_000, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 << 30,) * 2)
    )
    assert (process.returncode, process.stderr) == (2, "")
    assert len(process.stdout) < 2000


@requires_linux
def test_write_failure_preserves_the_existing_output_file(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    output = tmp_path / "out.ll"
    output.write_text("old")
    process = run_verify("combine", "-", "-o", output, input=FUNCTION, preexec_fn=limit_file_size)
    assert (process.returncode, "cannot write the file" in process.stderr) == (2, True)
    assert (list(tmp_path.iterdir()), output.read_text()) == ([output], "old")
    assert (
        run_verify("-", input=RULE, preexec_fn=limit_file_size).returncode == 0
    )  # Only the cache cannot be written.


@requires_linux
@pytest.mark.parametrize("sink", ["full", "closed"])
def test_unwritable_stdout_gives_a_nonzero_exit_status(sink):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with open("/dev/full" if sink == "full" else write_fd, "w") as output:
        command = [sys.executable, "-m", "verifier", "-"]
        process = subprocess.run(
            command, input=RULE, stdout=output, stderr=subprocess.PIPE, text=True, check=False
        )
    assert process.returncode in (1, 2)
    assert "Traceback" not in process.stderr


def start_slow_verification(tmp_path):
    """Start `verify` on `SLOW_RULE`. Return the process and its workers' PIDs once a worker is running."""
    (tmp_path / "slow.opt").write_text(f"{SLOW_RULE}\n{RULE}")
    options = ["--bit-blast", "--no-termination", "--timeout", "60", "-j", "1"]
    command = [sys.executable, "-m", "verifier", tmp_path / "slow.opt", *options]
    process = subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job inherits SIG_IGN.
    )
    while not (worker_pids := Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()):
        assert process.poll() is None
        time.sleep(0.02)
    time.sleep(0.3)
    return process, list(map(int, worker_pids))


@requires_linux
@pytest.mark.parametrize(
    ("send_signal", "signal_number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)],
    ids=["SIGINT", "SIGTERM"],
)
def test_signal_terminates_all_workers(send_signal, signal_number, tmp_path):
    process, worker_pids = start_slow_verification(tmp_path)
    send_signal(process.pid, signal_number)
    assert (process.communicate()[1].strip(), process.returncode) == ("", 130)
    assert not any(Path(f"/proc/{pid}").exists() for pid in worker_pids)


@requires_linux
def test_killed_worker_gives_one_unknown_verdict(tmp_path):
    process, (worker_pid,) = start_slow_verification(tmp_path)
    os.kill(worker_pid, signal.SIGKILL)
    assert process.communicate()[0].splitlines()[-1].endswith("1 unknown")
    assert process.returncode == 1
