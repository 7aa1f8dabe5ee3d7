"""The two kinds of model: what tracegrade writes, and what people write."""

from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Written by tracegrade. Unknown keys are ignored when it is read back."""

    model_config = ConfigDict(
        validate_by_name=True, serialize_by_alias=True, use_attribute_docstrings=True, defer_build=True
    )


class Typed(Model):
    """Written by a person: an unknown key is a typo, and a number where text belongs is that text."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
