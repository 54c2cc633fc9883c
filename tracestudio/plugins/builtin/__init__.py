"""The generators, exporters and devices that come with TraceStudio, on the public hooks."""
