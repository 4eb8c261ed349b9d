"""The protocol as a JSON Schema, for editors. It is generated from the models that the reader validates with.

It knows keys, types, ranges and choices. Rules that join several values are left to the reader.
"""

import json
from collections.abc import Iterable
from copy import deepcopy
from typing import Annotated, Any

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from audit.protocol.analyses import ANALYSES, analysis
from audit.protocol.candidates import UNTRAINED
from audit.protocol.models import MODELS, OWN, loss_settings, settings_class
from audit.protocol.reading import ANY_CASE
from audit.protocol.resolved import Training
from audit.protocol.schema import ProtocolEntry
from audit.stats.catalogue import endpoint_metrics, is_per_probe

FILE_NAME = "protocol.schema.json"

Schema = dict[str, Any]

_SHORTHANDS: list[tuple[Any, Schema]] = [
    (1, {"type": "number"}),
    ("name", {"type": "string"}),
    (["name"], {"type": "array", "items": {"type": ["string", "number"]}}),
]


class _AsWritten(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> Schema:
        """A validator that doesn't declare its input takes each shorthand that it is seen to expand."""
        found, expand = super().function_before_schema(schema), schema["function"]["function"]
        if "json_schema_input_schema" in schema:
            return found
        forms = [dict(form) for sample, form in _SHORTHANDS if expand(sample) != sample]
        return {"anyOf": [found, *forms]} if forms else found

    def default_schema(self, schema: Any) -> Schema:
        """Completion would insert a whole mapping of defaults, and so override the common `training`."""
        if isinstance(schema.get("default"), BaseModel | None):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def schema_text() -> str:
    return json.dumps(json_schema(), indent=1) + "\n"


def json_schema() -> Schema:
    """In draft 7, which editors know best."""
    models = {name: settings_class(name) for name in MODELS} | UNTRAINED
    analyses = {name: analysis(name).Settings for name in ANALYSES}
    every: list[type[BaseModel]] = [ProtocolEntry, *models.values(), *analyses.values()]
    references, generated = models_json_schema(
        [(each, "validation") for each in every],
        ref_template="#/definitions/{model}",
        schema_generator=_AsWritten,
    )
    definitions, nesting = generated["$defs"], json.dumps(generated)
    for definition in definitions.values():
        for key in definition["properties"].keys() & ANY_CASE:
            definition["properties"][key] = _in_any_case(definition["properties"][key])

    def taken(model: type[BaseModel]) -> Schema:
        """Its definition, to be extended in place. One that is nested elsewhere also stays as it is."""
        reference = references[model, "validation"]["$ref"]
        name = reference.rpartition("/")[2]
        return deepcopy(definitions[name]) if f'"{reference}"' in nesting else definitions.pop(name)

    protocol = taken(ProtocolEntry)
    keys = protocol["properties"]
    keys["analyses"] = _analyses({name: taken(each) for name, each in analyses.items()})
    keys["endpoints"]["anyOf"][0] |= _endpoints(keys["endpoints"]["anyOf"][0]["additionalProperties"])
    over = definitions["TuneEntry"]["properties"]["over"]
    over |= _only(dict.fromkeys(Training.model_fields, over["additionalProperties"]))

    candidate = definitions["CandidateEntry"]
    common: Schema = {key: {} for key in candidate["properties"]}
    candidate["properties"]["model"] = _choice(models, own=True)
    candidate["allOf"] = [
        *(_if_model(_pattern([name]), _settings(each, taken(each), common)) for name, each in models.items()),
        _if_model(OWN, {"properties": {"loss": _losses(loss_settings())}}),
    ]
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        **protocol,
        "title": "A protocol of seed-audit",
        "definitions": definitions,
    }


def _only(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _analyses(settings: dict[str, Schema]) -> Schema:
    """One that needs no settings may be left empty, or listed by its name."""
    bare = [name for name, each in settings.items() if "required" not in each]
    by_name = _only(settings | {name: settings[name] | {"type": ["object", "null"]} for name in bare})
    return by_name | {"type": ["object", "array"], "items": {"enum": bare}}


def _endpoints(rule: Schema) -> Schema:
    """Which classes and probes there are, only the manifests say."""
    metrics = endpoint_metrics([".+"], [".+"], calibrated=True)
    bare = [name.partition(":")[0] for name in metrics if ":" not in name or is_per_probe(name)]
    with_subject = "|".join(name for name in metrics if ":" in name)
    return _only(dict.fromkeys(bare, rule)) | {"patternProperties": {f"^({with_subject})$": rule}}


def _if_model(pattern: str, then: Schema) -> Schema:
    return {"if": {"properties": {"model": {"pattern": pattern}}, "required": ["model"]}, "then": then}


def _settings(model: type[BaseModel], schema: Schema, common: Schema) -> Schema:
    tunable = "|".join([*model.model_fields, *Training.model_fields])
    schema["properties"] |= common | {"tune": {"propertyNames": {"pattern": rf"^({tunable})(\..+)?$"}}}
    if "loss" in model.model_fields:
        schema["properties"]["loss"] |= _losses(model)
    return schema


def _losses(model: type[BaseModel]) -> Schema:
    """Those that the model's own validator lets through."""
    field = model.model_fields["loss"]
    adapter: TypeAdapter[str] = TypeAdapter(Annotated[str, *field.metadata])

    def takes(loss: str) -> bool:
        try:
            return bool(adapter.validate_python(loss))
        except ValidationError:
            return False

    return _choice(filter(takes, ("ce", "edl")), own=takes("file.py:function"))


def _in_any_case(schema: Schema) -> Schema:
    if "anyOf" in schema:
        return schema | {"anyOf": [_in_any_case(each) for each in schema["anyOf"]]}
    if "enum" not in schema:
        return schema
    return {key: value for key, value in schema.items() if key != "enum"} | _choice(schema["enum"])


def _choice(names: Iterable[str], own: bool = False) -> Schema:
    """Editors complete from the `enum`."""
    names = list(names)
    patterns = [_pattern(names), OWN] if own else [_pattern(names)]
    return {"type": "string", "anyOf": [{"enum": names}, *({"pattern": each} for each in patterns)]}


def _pattern(names: list[str]) -> str:
    either = "".join(f"[{each}{each.upper()}]" if each.isalpha() else each for each in "|".join(names))
    return f"^({either})$"
