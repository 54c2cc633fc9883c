"""The studio's debugger and its Values view."""
