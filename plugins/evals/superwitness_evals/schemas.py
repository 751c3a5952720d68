"""Users' JSON Schemas, checked without the network and in bounded time."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from superwitness.plugin.text import clip


def compile_pattern(pattern: str, *, case_sensitive: bool = True) -> Any:
    """Raises `ValueError` for what RE2, which takes linear time, does not have."""
    options = re2.Options()
    options.case_sensitive, options.log_errors = case_sensitive, False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        raise ValueError(
            f"is not an RE2 pattern, which has no look-around or back-references: {cause}"
        ) from None


@cache
def _validator() -> Any:
    import jsonschema

    def pattern(_validator: Any, wanted: str, value: Any, _schema: Any) -> Iterator[Exception]:
        if isinstance(value, str) and not compile_pattern(wanted).search(value):
            yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    # Generators still write draft 7, whose `dependencies` would otherwise be ignored, and so always hold.
    keywords = {"pattern": pattern, "dependencies": jsonschema.Draft7Validator.VALIDATORS["dependencies"]}
    return jsonschema.validators.extend(jsonschema.Draft202012Validator, keywords)  # type: ignore[no-untyped-call]


def _own_dialect(schema: Any) -> Any:
    """Naming a dialect would bring back that dialect's validator, and Python's `re` with it."""
    if isinstance(schema, list):
        return [_own_dialect(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "patternProperties" in schema:
        raise ValueError("patternProperties is not supported; use propertyNames with a pattern")
    return {name: _own_dialect(value) for name, value in schema.items() if name != "$schema"}


def check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Raises `ValueError` unless it is a JSON Schema that `schema_fault` can apply."""
    import jsonschema

    try:
        _validator().check_schema(_own_dialect(schema), format_checker=None)
    except jsonschema.SchemaError as error:
        raise ValueError(f"is not a JSON Schema (2020-12): {error.json_path}: {error.message}") from None
    return schema


def schema_fault(schema: dict[str, Any], value: Any) -> str | None:
    """Why a value does not follow a schema, if it does not. Raises `ValueError` if the schema is at fault."""
    from jsonschema.exceptions import UnknownType, best_match
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        # An empty registry keeps a `$ref` from being fetched.
        error = best_match(_validator()(_own_dialect(schema), registry=Registry()).iter_errors(value))
    except (Unresolvable, UnknownType, RecursionError) as cause:
        raise ValueError(f"the schema cannot be applied: {clip(str(cause), 200)}") from None
    return clip(f"{error.json_path}: {error.message}", 500) if error else None
