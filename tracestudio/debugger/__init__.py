"""Breakpoints, focus, stepping and expressions, without Qt."""
