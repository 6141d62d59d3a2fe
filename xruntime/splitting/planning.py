"""Chooses a function's regions, from what is known of it so far."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from xruntime.splitting import costs
from xruntime.splitting.classifier import Classifier
from xruntime.splitting.facts import Category, Fact
from xruntime.splitting.flattening import flatten
from xruntime.splitting.liveness import Names, live_after
from xruntime.splitting.region import Region
from xruntime.splitting.scope import Scope
from xruntime.splitting.source import Source
from xruntime.splitting.syntax import Span, blocks, span, statements_in


@dataclass
class Knowledge:
    """What runs of one function have shown."""

    facts: dict[Span, Fact] = field(default_factory=dict)
    refusals: dict[Span, str] = field(default_factory=dict)  # of expressions and statements that Python must run
    is_news: bool = False  # whether the function could now be split better

    def learn(self, facts: dict[Span, Fact]) -> None:
        for where, fact in facts.items():
            known = self.facts.get(where)
            self.is_news |= known is None or known.category is not fact.category
            self.facts[where] = fact

    def forget_all_but_arrays(self) -> None:
        self.facts = {where: fact for where, fact in dict(self.facts).items() if fact.category is Category.ARRAY}
        self.is_news = True

    def blame(self, region: Region, error: Exception) -> None:
        """Refuses as little as it can, so that the next plan keeps the rest."""
        reason = str(getattr(error, "reason", error)).partition("\n")[0]
        line = str(getattr(error, "location", "")).rpartition(":")[2]
        at_line = [x for x in region.statements if line.isdigit() and x.lineno <= int(line) <= span(x)[2]]
        self.refuse(region.selections or at_line or region.statements, reason)

    def refuse(self, nodes: list[ast.expr] | list[ast.stmt], reason: str) -> None:
        self.refusals.update(dict.fromkeys(map(span, nodes), reason))
        self.is_news = True


@dataclass
class Plan:
    source: Source
    body: list[ast.stmt]
    classifier: Classifier
    origins: dict[ast.stmt, Span]
    live: dict[ast.stmt, Names]
    regions: list[Region]

    def results(self, region: Region) -> list[str]:
        return region.results(self.live[region.statements[-1]])


def make_plan(source: Source, scope: Scope, knowledge: Knowledge) -> Plan:
    """Statements that no region touches stay as they were written."""
    plan = flat_plan(source, scope, knowledge)
    touched = {plan.origins[statement] for region in plan.regions for statement in region.statements}
    return _plan(source, plan.classifier, touched)


def flat_plan(source: Source, scope: Scope, knowledge: Knowledge) -> Plan:
    refusals = dict(knowledge.refusals)
    while True:
        plan = _plan(source, Classifier(scope, dict(knowledge.facts), refusals), None)
        taken = {statement for region in plan.regions for statement in region.statements}
        left = [Region(plan.classifier, [x]) for x in statements_in(plan.body) if x not in taken]
        selections = [node for region in left for node in region.selections]
        if not selections:
            return plan
        # Once NumPy makes these selections, the code around them may still fuse.
        refusals |= dict.fromkeys(map(span, selections), "the size of its result depends on a mask")


def _plan(source: Source, classifier: Classifier, flattened: set[Span] | None) -> Plan:
    body = source.body()
    origins = flatten(body, classifier, lambda where: flattened is None or where in flattened)
    live = live_after(body, classifier.scope.always_live)
    regions = list(_regions(body, classifier, live))
    for statement in statements_in(body):
        if loop := _as_loop(statement, classifier, live):
            regions.append(loop)
        else:
            regions += [region for block in blocks(statement) for region in _regions(block, classifier, live)]
    return Plan(source, body, classifier, origins, live, regions)


def _as_loop(statement: ast.stmt, classifier: Classifier, live: dict[ast.stmt, Names]) -> Region | None:
    """The body of a loop over a range, if all that it does is to write to arrays."""
    match statement:
        case ast.For(ast.Name(counter), ast.Call(function), body, []) if classifier.scope.resolve(function) is range:
            region, after = Region(classifier, body[: costs.MOST_STATEMENTS], counter), live[body[-1]]
            is_whole = len(body) <= costs.MOST_STATEMENTS and not region.obstacle_to_ending(after)
            if is_whole and region.repeats and region.gains and not region.results(after):
                return region
    return None


def _regions(block: list[ast.stmt], classifier: Classifier, live: dict[ast.stmt, Names]) -> Iterator[Region]:
    start = 0
    while start < len(block):
        length = _longest(block[start : start + costs.MOST_STATEMENTS], classifier, live)
        region = Region(classifier, block[start : start + max(length, 1)])
        # A guess is kept even if it gains nothing, since running it is how the facts are found.
        if length or (region.is_guess and region.overhead_ns and not region.obstacle):
            yield region
        start += max(length, 1)


def _longest(statements: list[ast.stmt], classifier: Classifier, live: dict[ast.stmt, Names]) -> int:
    """How many of the statements make a region that gains. Arithmetic on numbers neither begins nor ends one."""
    region, longest = Region(classifier), 0
    for count, statement in enumerate(statements, 1):
        passes = region.passes
        region.add(statement)
        if region.obstacle or not region.overhead_ns:
            break
        if region.passes > passes and region.gains and not region.obstacle_to_ending(live[statement]):
            longest = count
    return longest
