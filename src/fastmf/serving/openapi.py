"""The routes' OpenAPI description, made from the same classes that check the requests."""

from typing import get_type_hints

from pydantic import TypeAdapter

from fastmf import __version__
from fastmf.serving.answers import Failure, Health
from fastmf.serving.questions import QUESTIONS, Question

Json = dict[str, object]


def description(needs_token: bool) -> Json:
    schemas: Json = {}

    def content(kind: type) -> Json:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        schemas.update(schema.pop("$defs", {}))
        return {"application/json": {"schema": schema}}

    def responses(kind: type) -> Json:
        return {
            "200": {"description": "The answer.", "content": content(kind)},
            "4XX": {"description": "The cause of a refusal.", "content": content(Failure)},
        }

    paths: Json = {"/health": {"get": {"summary": "What is being served.", "responses": responses(Health)}}}
    for path, question in QUESTIONS.items():
        both = {
            "summary": question.__doc__,
            "responses": responses(get_type_hints(question.answer)["return"]),
        }
        paths[path] = {
            "get": {**both, "parameters": _parameters(question)},
            "post": {**both, "requestBody": {"required": True, "content": content(question)}},
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "fastmf", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}] if needs_token else [],
    }


def _parameters(question: type[Question]) -> list[Json]:
    schema = question.model_json_schema()
    return [
        {"name": name, "in": "query", "required": name in schema.get("required", ()), "schema": its_schema}
        for name, its_schema in schema["properties"].items()
    ]
