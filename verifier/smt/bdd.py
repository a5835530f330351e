"""Reduced ordered binary decision diagrams. Equal functions are the same object, so `is` decides equivalence."""

from collections.abc import Callable

_TERMINAL_LEVEL = 1 << 30
MAX_NODE_COUNT = 200_000


class BddLimitError(Exception):
    """The diagrams have more than `MAX_NODE_COUNT` nodes."""


class Bdd:
    """`high` if the variable at `level` is true, and otherwise `low`. Its truth value is its satisfiability."""

    __slots__ = ("complement", "high", "level", "low", "manager")
    low: Bdd
    high: Bdd
    complement: Bdd

    def __init__(self, manager: BddManager, level: int) -> None:
        self.manager, self.level = manager, level

    def __bool__(self) -> bool:
        return self is not self.manager.false

    def __invert__(self) -> Bdd:
        return self.complement

    def __and__(self, other: Bdd) -> Bdd:
        return self.manager.build_conjunction(self, other)

    def __or__(self, other: Bdd) -> Bdd:
        return self.manager.build_conjunction(self.complement, other.complement).complement

    def __xor__(self, other: Bdd) -> Bdd:
        return self.select_function(~other, other)

    @property
    def is_constant(self) -> bool:
        return self.level == _TERMINAL_LEVEL

    def is_subset(self, other: Bdd) -> bool:
        return not self & ~other

    def select_function(self, if_true: Bdd, if_false: Bdd) -> Bdd:
        return self & if_true | ~self & if_false

    def get_cofactors(self, level: int) -> tuple[Bdd, Bdd]:
        """The low and the high cofactor for `level`, which is not below `self.level`."""
        return (self.low, self.high) if self.level == level else (self, self)

    def collect_levels(self) -> set[int]:
        visited, worklist = set[Bdd](), [self]
        while worklist:
            if not (node := worklist.pop()).is_constant and node not in visited:
                visited.add(node)
                worklist += node.low, node.high
        return {node.level for node in visited}

    def transform_nodes(self, combine: Callable[[int, Bdd, Bdd], Bdd]) -> Bdd:
        """Rebuild the diagram bottom-up. `combine` receives a level and the new low and high cofactors."""
        results = dict[Bdd, Bdd]()

        def transform_node(node: Bdd) -> Bdd:
            if node.is_constant:
                return node
            if node not in results:
                results[node] = combine(node.level, transform_node(node.low), transform_node(node.high))
            return results[node]

        return transform_node(self)

    def substitute_variables(self, replacements: dict[int, Bdd]) -> Bdd:
        get_variable = self.manager.get_variable
        return self.transform_nodes(
            lambda level, low, high: replacements.get(level, get_variable(level)).select_function(high, low)
        )

    def quantify_variables(self, is_quantified: Callable[[int], bool]) -> Bdd:
        """Existential quantification."""
        create_node = self.manager.create_node
        return self.transform_nodes(
            lambda level, low, high: low | high if is_quantified(level) else create_node(level, low, high)
        )

    def restrict_to(self, care: Bdd) -> Bdd:
        """A function, usually smaller, that equals `self` wherever `care` holds."""
        return self.manager.restrict_function(self, care)


class BddManager:
    def __init__(self) -> None:
        self.false, self.true = Bdd(self, _TERMINAL_LEVEL), Bdd(self, _TERMINAL_LEVEL)
        self.false.complement, self.true.complement = self.true, self.false
        self._nodes: dict[tuple[int, Bdd, Bdd], Bdd] = {}
        self._conjunctions: dict[tuple[Bdd, Bdd], Bdd] = {}
        self._restrictions: dict[tuple[Bdd, Bdd], Bdd] = {}

    def get_variable(self, level: int) -> Bdd:
        return self.create_node(level, self.false, self.true)

    def create_node(self, level: int, low: Bdd, high: Bdd) -> Bdd:
        if low is high:
            return low
        if (node := self._nodes.get((level, low, high))) is None:
            if len(self._nodes) > MAX_NODE_COUNT:
                raise BddLimitError
            node, complement = Bdd(self, level), Bdd(self, level)
            node.low, node.high, node.complement = low, high, complement
            complement.low, complement.high, complement.complement = ~low, ~high, node
            self._nodes[level, low, high], self._nodes[level, ~low, ~high] = node, complement
        return node

    def build_conjunction(self, a: Bdd, b: Bdd) -> Bdd:
        if a is b or b is self.true or a is self.false:
            return a
        if a is self.true or b is self.false:
            return b
        if a is b.complement:
            return self.false
        if (result := self._conjunctions.get((a, b))) is None:
            level = min(a.level, b.level)
            low, high = map(self.build_conjunction, a.get_cofactors(level), b.get_cofactors(level))
            result = self._conjunctions[a, b] = self.create_node(level, low, high)
        return result

    def restrict_function(self, function: Bdd, care: Bdd) -> Bdd:
        """Coudert and Madre's `restrict`."""
        if care.is_constant or function.is_constant:
            return function
        if (result := self._restrictions.get((function, care))) is None:
            if care.level < function.level:
                result = self.restrict_function(function, care.low | care.high)
            else:
                care_low, care_high = care.get_cofactors(function.level)
                low = self.restrict_function(function.low, care_low) if care_low else None
                high = self.restrict_function(function.high, care_high) if care_high else None
                if low is None or high is None:
                    result = high if low is None else low
                else:
                    result = self.create_node(function.level, low, high)
            assert result is not None
            self._restrictions[function, care] = result
        return result
