"""The dialects. Each fills what those before it left empty, so the most particular come first."""

from superwitness.plugin.steps import Dialect
from superwitness_otlp.dialects.coding import CodingAgents
from superwitness_otlp.dialects.genai import GenAi
from superwitness_otlp.dialects.langfuse import Langfuse
from superwitness_otlp.dialects.mlflow import Mlflow
from superwitness_otlp.dialects.openinference import OpenInference
from superwitness_otlp.dialects.openllmetry import OpenLlmetry
from superwitness_otlp.dialects.vercel import Vercel

DIALECTS: list[type[Dialect]] = [
    CodingAgents,
    Vercel,
    Mlflow,
    Langfuse,
    OpenInference,
    OpenLlmetry,
    GenAi,
]
