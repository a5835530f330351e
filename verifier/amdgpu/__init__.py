"""The AMDGPU back end: CPUs, instructions, and the stages from legal IR to assembly."""
