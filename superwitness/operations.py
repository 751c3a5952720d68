"""An operation is written once. Routes, MCP tools and commands are derived from it, and pages call it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, field_validator
from pydantic_core import PydanticCustomError

from superwitness.access.principals import Grant, Principal
from superwitness.access.rates import Rate
from superwitness.errors import Refusal, fault_message
from superwitness.times import parse_time

if TYPE_CHECKING:
    from superwitness.host import Host

R = TypeVar("R")

Time = Annotated[datetime, BeforeValidator(lambda v: v if isinstance(v, datetime) else parse_time(str(v)))]


@dataclass
class Context:
    """One call. An operation may set `status` and `headers`, which only REST uses."""

    host: "Host"
    caller: Principal
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def invalid(code: str, message: str, status: int = 400) -> PydanticCustomError:
    """An error for a validator to raise when `invalid_<field>` is not the right code."""
    return PydanticCustomError("refusal", "{text}", {"code": code, "status": status, "text": message})


def check_storable(value: Any) -> None:
    """Refuse the two things that JSON can say and Postgres cannot store."""
    if isinstance(value, str):
        if "\0" in value or (not value.isascii() and value != value.encode(errors="replace").decode()):
            raise ValueError("must not contain NUL or half a surrogate pair")
    elif isinstance(value, list | dict):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            check_storable(item)


class Arguments(BaseModel):
    """An operation's input. Fields are checked in order, and the first fault is `invalid_<field>`."""

    model_config = ConfigDict(extra="forbid", defer_build=True, allow_inf_nan=False)
    codes: ClassVar[Mapping[str, str]] = {}
    """Error codes for the fields whose code is not `invalid_<field>`."""

    @field_validator("*")
    @classmethod
    def _storable(cls, value: Any) -> Any:
        check_storable(value)
        return value

    @classmethod
    def input_schema(cls, host: "Host") -> dict[str, Any]:
        """The JSON Schema of what may be passed."""
        return cls.model_json_schema()

    @classmethod
    def parse(cls, values: Mapping[str, Any], context: Context | None = None) -> Self:
        """Raises `Refusal`."""
        try:
            return cls.model_validate(values, context=context)
        except ValidationError as error:
            raise cls.refusal(error) from None
        except RecursionError:
            raise Refusal(400, "invalid_json", "the input is nested too deeply") from None

    @classmethod
    def refusal(cls, error: ValidationError) -> Refusal:
        faults = error.errors(include_url=False)
        for fault in faults:
            if fault["type"] == "extra_forbidden" and len(fault["loc"]) == 1:
                known = ", ".join(cls.model_fields)
                return Refusal(400, "invalid_json", f"unknown field {fault['loc'][0]!r}; known are {known}")
        fault = faults[0]
        if fault["type"] == "refusal":
            return Refusal(fault["ctx"]["status"], fault["ctx"]["code"], fault["msg"])
        name = str(fault["loc"][0]) if fault["loc"] else "json"
        return Refusal(400, cls.codes.get(name, f"invalid_{name}"), describe_fault(fault))


def describe_fault(fault: Mapping[str, Any]) -> str:
    where, message = ".".join(map(str, fault["loc"])), fault_message(fault)
    return f"{where}: {message}" if where else message


@dataclass(frozen=True)
class Operation(Generic[R]):
    function: Callable[..., R]
    arguments: type[Arguments]
    method: str
    path: str
    grant: Grant | None
    authorize: Callable[[Principal], None] | None
    rate: Rate | None
    max_body_bytes: int
    mcp: bool
    command: str | None
    show: Callable[[Any], Any] | None

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def description(self) -> str:
        return inspect.getdoc(self.function) or ""

    def admit(self, context: Context) -> None:
        """Check the caller, before any body is read."""
        if self.authorize:
            self.authorize(context.caller)
        if self.grant:
            context.caller.require(self.grant)
        if self.rate:
            context.host.rates.spend(self.rate, context.caller.id)

    def run(self, context: Context, values: Mapping[str, Any]) -> R:
        """Check the input and do the work, for a caller that `admit` has passed."""
        if self.arguments is Arguments:
            return self.function(context)
        return self.function(context, self.arguments.parse(values, context))

    def __call__(self, context: Context, /, **values: Any) -> R:
        self.admit(context)
        return self.run(context, values)


def operation(
    route: str,
    *,
    grant: Grant | None,
    authorize: Callable[[Principal], None] | None = None,
    rate: Rate | None = None,
    max_body_bytes: int = 64 * 1024,
    mcp: bool = True,
    command: str | None = None,
    show: Callable[[Any], Any] | None = None,
) -> Callable[[Callable[..., R]], Operation[R]]:
    """Declare `def name(context: Context, args: SomeArguments) -> SomeStruct`. `args` is optional.

    The function is plain, may block, and raises `Refusal`. Its name is the MCP tool's and its docstring
    is the help.

    - `route` is such as `GET /v1/things/{id}`. Other fields come from the query for GET and DELETE, and
      from a JSON body otherwise.
    - `grant` is what the caller needs; `None` admits any credential. `authorize` adds a check before it.
    - `command` is such as `thing show ID`: words in capitals are positional fields, the rest options.
    - `show` turns the JSON answer into a string or a Rich renderable for the terminal.
    """

    def declare(function: Callable[..., R]) -> Operation[R]:
        method, path = route.split()
        parameters = list(inspect.signature(function, eval_str=True).parameters.values())
        arguments = parameters[1].annotation if len(parameters) > 1 else Arguments
        return Operation(
            function, arguments, method, path, grant, authorize, rate, max_body_bytes, mcp, command, show
        )

    return declare


def operations_in(*modules: object) -> list[Operation[Any]]:
    """The operations that these modules define."""
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, Operation) and inspect.getmodule(value.function) is module
    ]
