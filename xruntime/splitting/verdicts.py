"""Says of each line of a split function whether it is native, and if not, why."""

from __future__ import annotations

import ast
from typing import NamedTuple

from xruntime.splitting.flattening import TEMPORARY
from xruntime.splitting.functions import SplitFunction
from xruntime.splitting.outlining import Outline
from xruntime.splitting.planning import Plan, flat_plan
from xruntime.splitting.region import Region
from xruntime.splitting.site import CompileRegion
from xruntime.splitting.syntax import DEFINITIONS, Slot, Span, blocks, dotted, leaves, span, statements_in, stored_names

NOT_RUN = "this call did not reach it"


class Verdict(NamedTuple):
    """Of one statement, or of the head of a compound one."""

    first_line: int
    last_line: int
    regions: list[int]  # numbered from 1, in the order of their lines
    reasons: list[str]  # for what is left to Python


def verdicts(function: SplitFunction, compile_region: CompileRegion) -> list[Verdict]:
    """For when its regions are warm. They are traced on examples of their operands, and nothing is run."""
    if function.source is None:
        return []
    plan = flat_plan(function.source, function.scope, function.knowledge)
    while [region for region in _observed(plan) if not _traces(plan, region, function, compile_region)]:
        plan = flat_plan(function.source, function.scope, function.knowledge)
    numbers = {statement: n for n, region in enumerate(_observed(plan), 1) for statement in region.statements}
    found: dict[Span, Verdict] = {}
    for statement in statements_in(function.source.body()):
        inner = [block[0].lineno - 1 for block in blocks(statement)][:1]
        last = statement.lineno if isinstance(statement, DEFINITIONS) else min([span(statement)[2], *inner])
        found[span(statement)] = Verdict(statement.lineno, max(last, statement.lineno), [], [])
    for piece in statements_in(plan.body):
        if piece in plan.origins:
            verdict = found[plan.origins[piece]]
            if piece in numbers:
                verdict.regions.extend({numbers[piece]}.difference(verdict.regions))
            elif (reason := _reason(plan, piece)) and reason not in verdict.reasons:
                verdict.reasons.append(reason)
    return list(found.values())


def _observed(plan: Plan) -> list[Region]:
    return sorted([region for region in plan.regions if not region.is_guess], key=lambda x: span(x.statements[0]))


def _traces(plan: Plan, region: Region, function: SplitFunction, compile_region: CompileRegion) -> bool:
    outline = Outline(region, list(region.inputs), plan.results(region), function.code)
    facts = [plan.classifier.fact(nodes[0]) for nodes in region.operands.values()]
    modules = [function.scope.resolve(ast.Name(name)) for name in outline.modules]
    try:
        compile_region(outline.function())._preview((*[fact and fact.example() for fact in facts], *modules), {})
    except Exception as error:
        function.knowledge.blame(region, error)
        return False
    return True


def _reason(plan: Plan, statement: ast.stmt) -> str | None:
    """None if there is nothing to say, as for `pass`, or for handing on what a region has computed."""
    match statement:
        case ast.Assign() | ast.AugAssign():
            return _reason_for_assignment(plan, statement)
        case ast.Return(ast.expr()) | ast.Expr():
            reasons = (_first_obstacle(plan, leaf.node) for leaf in leaves(Slot(statement, "value")))
            return None if isinstance(statement.value, ast.Constant) else next(filter(None, reasons), None)
        case ast.If() | ast.Match():
            return "it branches"
        case ast.For() | ast.While() | ast.AsyncFor():
            return "it loops"
    return None


def _first_obstacle(plan: Plan, node: ast.expr) -> str | None:
    """For `np.abs(np.fft.rfft(x))` that is the call of `rfft`, and not its complex result."""
    if isinstance(own := plan.classifier.by_syntax(node), str):
        return own
    arguments = [slot.node for slot in plan.classifier.arguments(node)]
    calls = (_first_obstacle(plan, part) for part in arguments if isinstance(part, ast.Call))
    return next(filter(None, calls), None) or plan.classifier.obstacle(node)


def _reason_for_assignment(plan: Plan, statement: ast.Assign | ast.AugAssign) -> str | None:
    region = Region(plan.classifier, [statement])
    is_temporary = any(name.startswith(TEMPORARY) for name in stored_names([statement]))
    if is_temporary and (dotted(statement.value) or isinstance(statement.value, ast.List)):
        return None
    if region.is_guess and region.overhead_ns and not region.obstacle:
        return NOT_RUN
    if region.obstacle and (obstacle := _first_obstacle(plan, statement.value)):
        return obstacle
    if obstacle := region.obstacle_to_ending(plan.live[statement]):
        return obstacle if region.overhead_ns or region.obstacle else None
    return "NumPy does one operation as quickly" if region.passes else "it computes no array"
