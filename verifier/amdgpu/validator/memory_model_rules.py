"""What the memory model of AMDGPUUsage requires on each CPU: cache policy bits, waits, write-backs, invalidations."""

from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import NamedTuple

from verifier.amdgpu.asm.parser import Statement
from verifier.amdgpu.subtarget import GFX10, GFX11, GFX12, Feature, Subtarget


class SyncScope(IntEnum):
    WAVEFRONT = 0  # or a single thread
    WORKGROUP = 1
    AGENT = 2
    SYSTEM = 3


class AccessKind(Enum):
    LOAD = auto()
    STORE = auto()
    UPDATE = auto()


class Invalidation(NamedTuple):
    """An instruction whose mnemonic starts with `mnemonic`, and whose modifiers name at least `scope`."""

    mnemonic: str
    scope: SyncScope = SyncScope.WAVEFRONT

    def is_performed_by(self, statement: Statement) -> bool:
        return (
            statement.mnemonic.text.startswith(self.mnemonic) and get_modifier_scope(statement) >= self.scope
        )


#: The modifiers that select each scope, indexed by `SyncScope`.
_GFX940_SCOPES = ("", "sc0", "sc1", "sc0 sc1")
_GFX12_SCOPES = ("scope:SCOPE_CU", "scope:SCOPE_SE", "scope:SCOPE_DEV", "scope:SCOPE_SYS")


def _get_modifiers(statement: Statement) -> set[str]:
    return {token.text for token in statement.operands + statement.modifiers}


def get_modifier_scope(statement: Statement) -> SyncScope:
    modifiers = _get_modifiers(statement)
    gfx12_scopes = [index for index, modifier in enumerate(_GFX12_SCOPES) if modifier in modifiers]
    return SyncScope(max(gfx12_scopes, default=("sc0" in modifiers) + 2 * ("sc1" in modifiers)))


@dataclass(frozen=True, slots=True)
class CacheModel:
    """If `is_workgroup_split`, the waves of a work-group may use different first-level caches."""

    subtarget: Subtarget
    is_workgroup_split: bool

    @property
    def _is_gfx940(self) -> bool:
        return Feature.GFX940_INSTS in self.subtarget.features

    def crosses_caches(self, scope: SyncScope) -> bool:
        """Whether synchronization at `scope` must wait for global accesses."""
        return scope >= (SyncScope.WORKGROUP if self.is_workgroup_split else SyncScope.AGENT)

    def needs_writeback(self, scope: SyncScope) -> bool:
        if self._is_gfx940:
            return scope >= SyncScope.AGENT
        has_writeback = self.subtarget.family is GFX12 or Feature.GFX90A_INSTS in self.subtarget.features
        return has_writeback and scope is SyncScope.SYSTEM

    def get_writeback_scope(self, statement: Statement) -> SyncScope:
        """The widest scope to which `statement` writes back dirty cache lines."""
        if statement.mnemonic.text == "buffer_wbl2" and not self._is_gfx940:
            return SyncScope.SYSTEM
        is_writeback = statement.mnemonic.text in ("buffer_wbl2", "global_wb")
        return get_modifier_scope(statement) if is_writeback else SyncScope.WAVEFRONT

    def format_writeback(self, scope: SyncScope) -> str:
        mnemonic = "global_wb" if self.subtarget.family is GFX12 else "buffer_wbl2"
        return f"{mnemonic} {self._format_scope(scope)}".strip()

    def list_invalidations(self, scope: SyncScope) -> tuple[Invalidation, ...]:
        """The outer cache comes first, or the inner one could be refilled with stale lines."""
        family = self.subtarget.family
        if not self.crosses_caches(scope):
            return ()
        if family is GFX12 or self._is_gfx940:
            return (Invalidation("global_inv" if family is GFX12 else "buffer_inv", scope),)
        if family in (GFX10, GFX11):
            return (Invalidation("buffer_gl1_inv"),) * (scope >= SyncScope.AGENT) + (
                Invalidation("buffer_gl0_inv"),
            )
        has_stale_l2 = Feature.GFX90A_INSTS in self.subtarget.features and scope is SyncScope.SYSTEM
        return (Invalidation("buffer_invl2"),) * has_stale_l2 + (Invalidation("buffer_wbinvl1"),)

    def format_invalidation(self, invalidation: Invalidation) -> str:
        return f"{invalidation.mnemonic} {self._format_scope(invalidation.scope)}".strip()

    def find_missing_policy(
        self, statement: Statement, kind: AccessKind, scope: SyncScope, is_volatile: bool
    ) -> str | None:
        """Return the modifiers that a global access at `scope` needs, if `statement` does not have them."""
        family, required = self.subtarget.family, []
        if self._is_gfx940 and kind is AccessKind.UPDATE:  # There `sc0` means that the old value is returned.
            required = ["sc1"] * (scope is SyncScope.SYSTEM)
        elif self._is_gfx940 or family is GFX12:
            is_sufficient = get_modifier_scope(statement) >= scope or not self.crosses_caches(scope)
            return None if is_sufficient else self._format_scope(scope)
        elif kind is AccessKind.LOAD and self.crosses_caches(scope):
            required = ["glc"] + ["dlc"] * (family is GFX10 and scope >= SyncScope.AGENT)
        required += ["dlc"] * (family is GFX11 and is_volatile)
        return None if _get_modifiers(statement).issuperset(required) else " ".join(required)

    def _format_scope(self, scope: SyncScope) -> str:
        if self.subtarget.family is GFX12:
            return _GFX12_SCOPES[scope]
        return _GFX940_SCOPES[scope] if self._is_gfx940 else ""
