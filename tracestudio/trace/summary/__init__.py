"""What the views draw from: bounded arrays for a whole launch, and queries that decode chunks only when zoomed in."""

from tracestudio.trace.summary.building import summarise, worth_saving

__all__ = ["summarise", "worth_saving"]
