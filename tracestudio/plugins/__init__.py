"""What a plugin needs: the hook marker, the base classes, options and results."""

from tracestudio.options import option
from tracestudio.plugins.base import Exporter, Generator, NoOptions, View
from tracestudio.plugins.events import Event, EventGenerator
from tracestudio.plugins.hooks import API_VERSION, hookimpl
from tracestudio.trace.chunk import Chunk
from tracestudio.trace.columns import AccessKind, Extra, RunFlag, Space
from tracestudio.trace.findings import Finding
from tracestudio.trace.launch import Launch, Recording
from tracestudio.trace.results import Heatmap, Metric, PerInstruction, Result, Series, Table

__all__ = [
    "API_VERSION",
    "AccessKind",
    "Chunk",
    "Event",
    "EventGenerator",
    "Exporter",
    "Extra",
    "Finding",
    "Generator",
    "Heatmap",
    "Launch",
    "Metric",
    "NoOptions",
    "PerInstruction",
    "Recording",
    "Result",
    "RunFlag",
    "Series",
    "Space",
    "Table",
    "View",
    "hookimpl",
    "option",
]
