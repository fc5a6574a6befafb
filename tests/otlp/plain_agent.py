"""A pydantic-ai agent that knows nothing of Trimtab. It prints its own count of what it did."""

import json
from collections import Counter

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
Agent.instrument_all()

agent = Agent(TestModel(), name="support")


@agent.tool_plain
def look_up(order: str) -> str:
    return "shipped"


did = Counter()
for _ in range(3):
    usage = agent.run_sync("Where is my order?").usage
    did.update(turns=1, calls=usage.requests, tools=usage.tool_calls)
    did.update(tokens_in=usage.input_tokens, tokens_out=usage.output_tokens)
print(json.dumps(did))
