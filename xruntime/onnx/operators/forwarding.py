"""For an operator that passes attributes on to another's rule."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from xruntime.onnx.operators.table import CONTEXT, Rule


def with_attributes_of(other: Callable[..., Any]) -> Callable[[Rule], Rule]:
    """The rule's `**attributes` are the keyword-only parameters of `other`, but for its context."""

    def extend(rule: Rule) -> Rule:
        own = [p for p in inspect.signature(rule).parameters.values() if p.kind is not p.VAR_KEYWORD]
        more = [p for p in inspect.signature(other).parameters.values() if p.kind is p.KEYWORD_ONLY]
        vars(rule)["__signature__"] = inspect.Signature([*own, *[p for p in more if p.name not in CONTEXT]])
        return rule

    return extend
