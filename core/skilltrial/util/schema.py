"""Base classes for everything that is stored, sent or configured as JSON."""

import hashlib
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticUndefined, to_json


class Schema(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **settings: Any) -> None:
        """pydantic would deep-copy a default of `[]` or `{}` for each instance, which takes longer than a factory."""
        for field in cls.__pydantic_fields__.values():
            if type(field.default) in (list, dict) and not (field.default or field.json_schema_extra):
                field.json_schema_extra = {"default": field.default}
                field.default_factory, field.default = type(field.default), PydanticUndefined

    def with_changes(self, **changes: object) -> Self:
        """A changed copy. Unlike `model_copy`, it validates names and values, and keeps no cached property."""
        values, fields = self.__dict__, self.__pydantic_fields__
        if len(values) > len(fields):
            values = {name: values[name] for name in fields}
        return self.model_validate(values | changes)


class Documented(Schema):
    """The docstrings of its fields become the descriptions in a CRD."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    def __getitem__(self, name: str) -> Any:
        """A field by its name in JSON, such as `costUsd`."""
        fields = {field.alias: attribute for attribute, field in type(self).model_fields.items()}
        return getattr(self, fields[name])


class Record(Schema):
    """A document in the store."""

    format: Literal[1] = 1


def fingerprint(*parts: object) -> str:
    """A short name that changes whenever one of the parts does. Trials are named by model/keys.py instead."""
    return hashlib.sha256(to_json(parts, exclude_none=True)).hexdigest()[:20]


def explain(error: ValidationError) -> str:
    """Each field and its fault, without the value, which may be a secret."""
    faults = ((".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()[:5])
    return "; ".join(f"{field}: {message}" if field else message for field, message in faults)
