"""The models behind the `checks` generator: the order among threads, shadow memory, and the findings."""
