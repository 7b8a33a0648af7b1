"""From next-token probabilities to replies."""
