"""The lookup of CPUs by name and alias."""

import pytest

from verifier.amdgpu.subtarget import ASSEMBLY_CPUS, CPUS, get_subtarget
from verifier.support.diagnostics import InputError


def test_compiler_lookup_accepts_alias_of_supported_cpu():
    assert get_subtarget("fiji") is CPUS["gfx803"]


@pytest.mark.parametrize(("name", "expected_name"), [("tonga", "gfx802"), ("gfx1200", "gfx1200")])
def test_assembly_cpu_is_rejected_by_compiler_lookup(name, expected_name):
    assert get_subtarget(name, ASSEMBLY_CPUS).name == expected_name
    with pytest.raises(InputError, match=f"the CPU '{name}' is not supported"):
        get_subtarget(name)
