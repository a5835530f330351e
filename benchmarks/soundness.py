"""Tests the decision procedures against concrete evaluation on generated rules, for `--minutes`.

python -m benchmarks.soundness --seed 1 --minutes 20
python -m benchmarks.soundness --shipped
"""

import argparse
import random
import time
from collections import Counter
from itertools import chain

from testlib.cvc5_replay import replay_with_cvc5
from testlib.generate_rules import generate_lemma_rules, generate_rules
from testlib.prover_checks import check_concrete_assignment, check_lemma_provers, check_provers, check_verdict
from verifier.ledger.builtin_rules import load_builtin_rules
from verifier.targets import get_opcode_registry


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument(
        "--shipped", action="store_true", help="replay every built-in rule's proof with cvc5 instead"
    )
    options = parser.parse_args()
    if options.shipped:
        print(
            dict(
                replay_with_cvc5(
                    [proved_rule.rule for proved_rule in load_builtin_rules(get_opcode_registry())]
                )
            )
        )
        return
    deadline = time.monotonic() + 60 * options.minutes
    rng, counts = random.Random(options.seed), Counter[str]()
    for text, rule in chain.from_iterable(
        zip(generate_rules(options.seed), generate_lemma_rules(options.seed), strict=True)
    ):
        if time.monotonic() > deadline:
            break
        counts["rules"] += 1
        check_verdict(text, rule, counts)
        check_provers(text, rule, counts)
        check_lemma_provers(text, rule, counts)
        check_concrete_assignment(text, rule, rng, counts)
    print(dict(counts))


if __name__ == "__main__":
    main()
