"""The web console: its files in `page`, and the routes that only it calls."""
