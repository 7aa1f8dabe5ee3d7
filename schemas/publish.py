"""Writes the JSON Schemas in schemas/json from the models."""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

from tracegrade.schemas.badcase import BadCase
from tracegrade.schemas.baseline import Baseline
from tracegrade.schemas.config import Config
from tracegrade.schemas.experiment import Experiment
from tracegrade.schemas.run import Run, Step
from tracegrade.schemas.suite import Suite
from tracegrade.schemas.verdict import Verdict

MODELS: tuple[type[BaseModel], ...] = (Step, Run, Verdict, BadCase, Config, Suite, Baseline, Experiment)


def documents() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {model.__name__.lower(): dialect | model.model_json_schema() for model in MODELS}
    return {
        f"{name}.schema.json": json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
        for name, schema in schemas.items()
    }


if __name__ == "__main__":
    for name, document in documents().items():
        Path(sys.argv[1], name).write_text(document, encoding="utf-8")
