"""The MemIML HTTP service and its command line."""
