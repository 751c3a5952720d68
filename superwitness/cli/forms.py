"""The form of an operation's command."""

from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from superwitness.cli.derived import Blank, Form
from superwitness.operations import Operation


def _bare(annotation: Any) -> Any:
    """A type without its constraints, and without `| None`."""
    kinds = [kind for kind in get_args(annotation) if kind is not NoneType]
    if get_origin(annotation) is Annotated or (
        get_origin(annotation) in (Union, UnionType) and len(kinds) == 1
    ):
        return _bare(kinds[0])
    return annotation


def _item(annotation: Any) -> Any:
    kind = _bare(annotation)
    return _bare(get_args(kind)[0]) if get_origin(kind) is list else kind


def _is_json(annotation: Any) -> bool:
    kind = _item(annotation)
    return get_origin(kind) in (dict, list) or (isinstance(kind, type) and issubclass(kind, BaseModel))


def _blank(name: str, field: FieldInfo, *, positional: bool) -> Blank:
    kind, item = _bare(field.annotation), _item(field.annotation)
    many = get_origin(kind) is list
    choices = f" One of: {', '.join(map(str, get_args(item)))}." if get_origin(item) is Literal else ""
    usual = f" Default: {field.default}." if not field.is_required() and field.default and not many else ""
    # `grants` is given as `--grant a --grant b`, but `status` is no plural.
    flag = (name.removesuffix("s") if many and not name.endswith("us") else name).replace("_", "-")
    return Blank(
        name,
        help=(field.description or "") + choices + usual + (" As JSON." if _is_json(kind) else ""),
        flag=None if positional else flag,
        takes="many" if many else "switch" if kind is bool else "one",
        is_json=_is_json(kind),
        is_required=field.is_required(),
    )


def form_of(operation: Operation[Any]) -> Form:
    fields, words = operation.arguments.model_fields, (operation.command or "").split()
    positional = [word.lower() for word in words if word.isupper()]
    return Form(
        " ".join(word for word in words if not word.isupper()),
        operation.description,
        [
            _blank(name, fields[name], positional=name in positional)
            for name in dict.fromkeys([*positional, *fields])
        ],
    )
