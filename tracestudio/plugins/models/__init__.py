"""What the built-in generators compute with."""
