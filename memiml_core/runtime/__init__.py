"""What serving and training build on: bundles, learners and task states."""
