"""The service's own logs and Prometheus metrics. Nothing is sent anywhere."""
