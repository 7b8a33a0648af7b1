"""Real parts at tiny size, for the tests."""
