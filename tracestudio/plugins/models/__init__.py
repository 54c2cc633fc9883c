"""What the built-in generators compute with. They import these only when they run."""
