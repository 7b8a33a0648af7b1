"""Few-shot classification for any label set."""
