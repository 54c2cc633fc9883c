"""The tabs and docks that show a run's results, and the start page."""
