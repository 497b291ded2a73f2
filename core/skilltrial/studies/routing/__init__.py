"""Which skill of a catalog an agent chooses for each prompt."""
