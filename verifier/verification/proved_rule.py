"""A rule with the scope of its proof. The rewriter accepts rules only in this form."""

from dataclasses import dataclass, field, replace

from verifier.terms.widths import Typing, Typings
lazy from verifier.dsl.rule import Rule
lazy from verifier.verification.certify import certify_rule

# A dataclass evaluates its annotations. This alias keeps it from resolving the lazy import.
type _Rule = Rule


@dataclass(frozen=True, slots=True)
class ProofScope:
    """The typings and side conditions under which a rule is proved.

    `widths` is None if the proof covers every admitted typing. Otherwise it covers the typings in which
    every width variable is in `widths`. The inputs named in `frozen` may be undef only if the rewriter
    freezes each once, for all its uses in the target; poison inputs are covered either way. The values
    named in `exclusive` must have one use, because the proof chose the result of a freeze among them.

    A floating-point rule is proved at the typings over `formats`. Its `widths` are those of the integer types that
    no `bitcast` determines.
    """

    widths: tuple[int, ...] | None
    frozen: tuple[str, ...]
    method: str = field(compare=False)  # Another release may prove the same scope by another method.
    exclusive: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()

    def includes_typing(self, typings: Typings, typing: Typing) -> bool:
        return typings.is_valid_typing(typing) and (
            self.widths is None or all(typing[variable] in self.widths for variable in typings.variables)
        )


@dataclass(frozen=True, eq=False, slots=True)
class ProvedRule:
    """A rule and its proof scope. Only `verifier.ledger` creates these, from a verdict or a ledger entry."""

    rule: _Rule
    coverage: ProofScope

    def is_proved_at(self, typing: Typing) -> bool:
        """Return whether the rule is proved, and so may fire, at `typing`. A template fires only as an instance."""
        return not self.rule.template and self.coverage.includes_typing(self.rule.typings, typing)

    def list_instances(self) -> list[ProvedRule]:
        """Return one concrete rule for each proved typing of a floating-point rule, or else this rule."""
        template, scope = self.rule.template, self.coverage
        if not template:
            return [self]
        return [
            certify_rule(template.instantiate_rule(typing), replace(scope, widths=None))
            for typing in template.list_typings(scope.widths)
            if all(format.name in scope.formats for format in typing.formats.values())
        ]
