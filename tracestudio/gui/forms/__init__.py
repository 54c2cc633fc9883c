"""Forms that edit options and launch files."""
