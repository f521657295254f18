"""Images of agents."""
