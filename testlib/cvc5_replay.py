"""Cross-checks a rule's proof by bit-blasting and with cvc5. Shared by the tests and benchmarks/soundness.py."""

from collections import Counter

import cvc5

from verifier.dsl.precondition_encoding import PreconditionEncoding
from verifier.smt import exists_forall
from verifier.smt.outcome import Model, Unsat
from verifier.smt.portfolio import PortfolioSolver
from verifier.smt.solver import Solver
from verifier.terms.derived import build_disjunction
from verifier.verification.result import Options
from verifier.verification.rules.execution import RuleExecutor
from verifier.verification.rules.verifier import verify_rule


def check_small_widths(rule):
    """Returns at how many of its 5 narrowest typings bit-blasting confirms `rule`. Fails on a counterexample."""
    confirmed_count = 0
    execution = RuleExecutor(rule, PreconditionEncoding(rule))
    violation = build_disjunction(
        obligation.violation for obligation in execution.build_obligations(execution.build_assumptions())
    )
    choice_variables = [*execution.source.freeze_variables, *execution.source.undef_variables]
    with Solver(20) as solver:
        portfolio = PortfolioSolver(rule.typings, (), solver, is_bit_blast_only=True)
        for typing in portfolio.list_narrowest_typings(5):
            if choice_variables:
                portfolio.widths = tuple(sorted({typing[variable] for variable in rule.typings.variables}))
                outcome = exists_forall.solve_exists_forall(portfolio, violation, choice_variables)
            else:
                outcome = portfolio.check_at_typing(violation, typing, 500_000)
            assert not isinstance(outcome, Model), (rule.name, typing)
            confirmed_count += isinstance(outcome, Unsat)
    return confirmed_count


def run_cvc5(script):
    term_manager = cvc5.TermManager()
    solver = cvc5.Solver(term_manager)
    solver.setOption("rlimit-per", "30000")
    parser = cvc5.InputParser(solver)
    parser.setStringInput(cvc5.InputLanguage.SMT_LIB_2_6, script, "query")
    answer = ""
    while not (command := parser.nextCommand()).isNull():
        answer += command.invoke(solver, parser.getSymbolManager())
    return answer.split()[0]


def replay_with_cvc5(rules):
    """Counts cvc5's answers to the queries that prove `rules`. Fails if an answer contradicts Z3."""
    scripts = {
        query.format_script(): rule.name for rule in rules for query in verify_rule(rule, Options()).queries
    }
    answers = [(run_cvc5(script), name) for script, name in scripts.items()]
    assert [(answer, name) for answer, name in answers if answer not in ("unsat", "unknown")] == []
    return Counter(answer for answer, _ in answers)
