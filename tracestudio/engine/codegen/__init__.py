"""From instruction definitions to machine code: the value layer, the two tiers and the code cache."""
