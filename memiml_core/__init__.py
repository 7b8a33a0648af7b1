"""The MemIML method."""
