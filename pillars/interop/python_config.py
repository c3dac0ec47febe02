"""Reads the Python configs that OpenMMLab stores in checkpoints, as data. Nothing is executed."""

import ast
from typing import Any


def read_settings(source: str) -> dict[str, Any]:
    """The top-level assignments whose values are literals, `dict(...)` calls or earlier names."""
    settings: dict[str, Any] = {}
    for statement in ast.parse(source).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    settings[name] = _value(value, settings)
                except (KeyError, TypeError, ValueError):
                    settings.pop(name, None)
    return settings


def _value(node: ast.expr, known: dict[str, Any]) -> Any:
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords):
            return {keyword.arg: _value(keyword.value, known) for keyword in keywords}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_value(item, known) for item in items]
        case ast.Name(id=name):
            return known[name]
    return ast.literal_eval(node)
