"""Generators and oracles for the AMDGPU back end."""
