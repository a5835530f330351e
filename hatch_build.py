"""Compiles the built-in rules to matchers at build time, so that the first run does not have to."""

import compileall
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class MatcherBuildHook(BuildHookInterface):
    """Runs before the package's dependencies are installed, so the modules that it imports must need none."""

    def initialize(self, version, build_data):
        # Not `lazy` imports: hatchling reads every global of this module before `sys.path` is extended.
        sys.path.insert(0, self.root)
        from verifier.amdgpu.codegen.target_info import get_amdgpu_target
        from verifier.amdgpu.opcode_registry import COMBINE, OPCODE_REGISTRY
        from verifier.amdgpu.subtarget import CPUS
        from verifier.rewrite.library import RuleLibrary
        from verifier.rewrite.matcher_cache import PREBUILT_DIRECTORY
        from verifier.rewrite.target_info import TargetInfo
        from verifier.support.diagnostics import InputError

        self.temporary_directory = TemporaryDirectory()  # It must outlive this call.
        output_directory = Path(self.root if version == "editable" else self.temporary_directory.name)
        try:
            library = RuleLibrary.load_builtin(OPCODE_REGISTRY)
            library.write_prebuilt_matchers(output_directory, COMBINE, TargetInfo())
            for cpu in CPUS:
                for stage in OPCODE_REGISTRY.keyword_arguments["stage"]:
                    library.write_prebuilt_matchers(output_directory, stage, get_amdgpu_target(cpu))
        except InputError as error:  # Not fatal: updating a stale ledger requires an installed `verify`.
            self.app.display_warning(f"the rules were not compiled: {error}")
            return
        if version == "editable":  # An installer compiles only the files that it copies.
            compileall.compile_dir(output_directory / "verifier", quiet=1)
        else:
            build_data["force_include"][str(output_directory / PREBUILT_DIRECTORY)] = (
                f"verifier/shipped/{PREBUILT_DIRECTORY}"
            )
