"""The HTTP interface: server, middleware, routes and the console."""
