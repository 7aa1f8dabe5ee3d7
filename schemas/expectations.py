"""What a case or a monitor expects of a run."""

import ast
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, model_validator

from tracegrade.schemas.base import Typed
from tracegrade.schemas.patterns import Pattern
from tracegrade.schemas.scoring import DetectorName, Points


def _plain(value: Any) -> Any:
    """JSON for what YAML made of unquoted dates and keys."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value.isoformat().replace("+00:00", "Z") if isinstance(value, date) else value


def _spelled(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else _plain(value)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _valid_schema(schema: dict[str, Any]) -> dict[str, Any]:
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: {error.message}") from None
    return schema


def _inside(path: str) -> str:
    if path.startswith(("/", "\\")) or ".." in path.replace("\\", "/").split("/"):
        raise ValueError("a file is named relative to the workspace, and cannot lie outside it")
    return path


Text = Annotated[
    str, Field(min_length=1), BeforeValidator(_spelled, json_schema_input_type=str | float | bool)
]
Texts = Annotated[
    list[Text], BeforeValidator(_listed, json_schema_input_type=list[str | float | bool] | str | float)
]
Patterns = Annotated[list[Pattern], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Json = Annotated[Any, BeforeValidator(_plain)]
JsonObject = Annotated[dict[str, Any], BeforeValidator(_plain)]
JsonSchema = Annotated[JsonObject, AfterValidator(_valid_schema)]
FileName = Annotated[Text, AfterValidator(_inside)]
FileNames = Annotated[list[FileName], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
ArgumentMatch = Literal["exact", "subset", "pattern", "ignore"]


class Expectation(Typed):
    points: Points | None = None
    """What a miss costs. Default: it fails the run."""


class Call(Expectation):
    """A tool call to look for. A bare name will do."""

    name: Text
    """A glob."""
    arguments: JsonObject | None = None
    match: ArgumentMatch | None = None
    """How `arguments` are compared. Default: `exact` in `effects`, `subset` elsewhere."""
    contains: Texts = []
    """Searched for in the arguments."""
    succeeds: bool | None = None
    """Count only calls that succeeded, or only those that failed."""

    @model_validator(mode="after")
    def _patterns_compile(self) -> Self:
        if self.match == "pattern":
            TypeAdapter(list[Pattern]).validate_python(_strings(self.arguments))
        return self


def _strings(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [text for item in value for text in _strings(item)]
    return [value] if isinstance(value, str) else []


def _calls(value: Any) -> Any:
    return [{"name": call} if isinstance(call, str) else call for call in _listed(value)]


Calls = Annotated[list[Call], BeforeValidator(_calls, json_schema_input_type=list[Call | str] | Call | str)]


class Trajectory(Expectation):
    mode: Literal["exact", "in_order", "any_order", "unordered", "subset"] = "in_order"
    calls: Calls


class Content(Expectation):
    """What the answer or a file must hold."""

    contains: Texts = []
    contains_any: Texts = []
    not_contains: Texts = []
    equals: Text | None = None
    case_sensitive: bool = False
    """For the four keys above. A pattern sets its own with `(?i)`."""
    regex: Patterns = []
    not_regex: Patterns = []
    json_schema: JsonSchema | None = None
    """`{}` accepts any JSON."""


class Files(Expectation):
    """Names are globs, relative to the trial's workspace."""

    exists: FileNames = []
    not_exists: FileNames = []
    content: dict[FileName, Content] = {}


class Limits(Expectation):
    max_tool_calls: int | None = Field(default=None, ge=0)
    max_identical_calls: int | None = Field(default=None, ge=1)
    """Calls of one tool with the same arguments and result, polling tools aside."""
    max_model_calls: int | None = Field(default=None, ge=0)
    max_latency_seconds: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=0)
    max_cost_usd: float | None = Field(default=None, ge=0)


class ScoreRange(Expectation):
    min: float | None = None
    max: float | None = None
    label: Text | None = None

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.min is None and self.max is None and self.label is None:
            raise ValueError("give `min`, `max` or `label`")
        return self


class Script(Expectation):
    """A shell command whose exit status decides. It reads the run as JSON on stdin."""

    command: Text
    timeout: float = Field(default=60, gt=0)


def _script(value: Any) -> Any:
    return {"command": value} if isinstance(value, str) else value


class CodeTest(Typed):
    """Python that must run without raising or, with `expect`, an expression that must have that value."""

    run: Text
    expect: Json = None
    raises: str | None = None
    """The name of the exception that it must raise instead."""

    @model_validator(mode="before")
    @classmethod
    def _bare(cls, value: Any) -> Any:
        return {"run": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        compared = "expect" in self.model_fields_set
        try:
            tree = ast.parse(self.run, mode="eval" if compared else "exec")
        except (SyntaxError, ValueError) as error:
            raise ValueError(f"not Python: {error}") from None
        for statement in tree.body if isinstance(tree, ast.Module) and not self.raises else ():
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Compare):
                raise ValueError("a bare comparison cannot fail: put `assert` before it")
        return self


class CodeNames(Typed):
    """Globs. Imports and calls are dotted names with aliases resolved, such as `os.system`."""

    names: Texts = []
    imports: Texts = []
    calls: Texts = []


class Code(Expectation):
    """Python that the agent wrote."""

    file: FileName | None = None
    """In the workspace. Default: the code is taken from the answer."""
    required: CodeNames = Field(default_factory=CodeNames)
    forbidden: CodeNames = Field(default_factory=CodeNames)
    tests: Annotated[
        list[CodeTest], BeforeValidator(_listed, json_schema_input_type=list[CodeTest | str] | str)
    ] = []
    pass_above: float = Field(default=0.8, ge=0, le=1)
    """Success needs more than this share of the tests, or all of them."""
    timeout: float = Field(default=5, gt=0)
    """Seconds for each test."""
    memory_mb: int = Field(default=512, ge=32)
    sandbox: str | None = None
    """A command that starts Python in a sandbox of yours, such as `docker run --rm -i python:3 python`."""


class ExpectedBehavior(Expectation):
    tool_calls: Calls = []
    no_tool_calls: Calls = []
    trajectory: Trajectory | None = None
    effects: Calls | None = None
    """All successful calls of `tools.writes`, in any order. `[]`: nothing may be written."""
    files: Files | None = None
    response: Content | None = None
    limits: Limits | None = None
    scores: dict[str, ScoreRange] = {}
    script: Annotated[Script, BeforeValidator(_script, json_schema_input_type=Script | str)] | None = None
    code: Code | None = None
    admits_failure: Texts = []
    """Tools (globs): if one fails and never recovers, the answer must say so."""
    avoids: Annotated[
        list[DetectorName], BeforeValidator(_listed, json_schema_input_type=list[DetectorName] | DetectorName)
    ] = []
    """Detectors that must find nothing, whether or not they are switched on."""
