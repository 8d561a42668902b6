"""Validation of options, with messages that say what to write instead."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from jcoexp.errors import InputError, listing, suggestion

Listed = BeforeValidator(lambda value: value.tolist() if hasattr(value, "tolist") else value)
"""Lets NumPy and pandas values stand where plain lists and numbers do."""

SYNONYMS = {"sample_key": "batch_key", "batch_key": "sample_key"}

Selection = Annotated[str | list[Any], Listed]


class Options(BaseModel):
    """An immutable, validated set of options."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _none_as_text(cls, value: Any, about: ValidationInfo) -> Any:
        """Neither a shell nor TOML has None, so the word turns off a column that has a default."""
        field = cls.model_fields[str(about.field_name)]
        optional = field.annotation == str | None and field.default is not None
        return None if optional and isinstance(value, str) and value in {"none", "None"} else value

    @model_validator(mode="before")
    @classmethod
    def _either_sample_key(cls, values: Any) -> Any:
        """Scanpy says batch_key where Squidpy and muscat say sample_key, so both are taken."""
        alias = cls.alias()
        if alias is None or not isinstance(values, dict) or alias not in values:
            return values
        values, own = dict(values), SYNONYMS[alias]
        column = values.pop(alias)
        if values.get(own, cls.model_fields[own].default) not in {
            cls.model_fields[own].default,
            column,
        }:
            raise ValueError("sample_key and batch_key mean the same here. Pass one of them")
        if column not in {None, "none", "None"}:
            return values | {own: column}
        if own == "batch_key" and column is not None:  # the word, from a shell or a config
            return values | {own: None}
        return values | {"one_slice": True} if "one_slice" in cls.model_fields else values

    @classmethod
    def alias(cls) -> str | None:
        """Whichever of sample_key and batch_key stands for the other among these options."""
        fields = cls.model_fields
        return next((k for k, own in SYNONYMS.items() if own in fields and k not in fields), None)

    @classmethod
    def parse(cls, values: Mapping[str, Any], path: str = "") -> Self:
        """Validate ``values``; ``path`` is put before each key in an error."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            raise InputError(explain(error, cls, values, path)) from None

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some options changed."""
        return self.parse(dict(self) | changes)


def explain(
    error: ValidationError, model: type[BaseModel], values: Mapping[str, Any], path: str
) -> str:
    """One sentence for each key that ``model`` rejected."""
    problems: dict[str, str] = {}
    for detail in error.errors():
        key = str(detail["loc"][0]) if detail["loc"] else ""
        reason = detail["msg"].removeprefix("Value error, ").rstrip(".")
        if detail["type"] == "extra_forbidden" and len(detail["loc"]) == 1:
            valid = model.model_fields
            hint = suggestion(key, valid) or f" It takes {listing(valid, most=40)}."
            problem = f"{path}{key} is not an option.{hint}"
        elif key in values:
            problem = f"{path}{key}={values[key]!r:.80}: {reason}."
        else:
            problem = f"{path}{key}: {reason}." if path or key else f"{reason}."
        problems.setdefault(key, problem)
    return " ".join(problems.values())


def takes[F: Callable[..., Any]](model: type[Options]) -> Callable[[F], F]:
    """Show a function's ``**options`` as the keywords of ``model``, in help and configs."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in model.model_fields.items()
            if name not in signature.parameters
        ]
        function.__signature__ = signature.replace(  # type: ignore[attr-defined]
            parameters=[*own, *keywords]
        )
        function.options = model  # type: ignore[attr-defined]
        return function

    return decorate
