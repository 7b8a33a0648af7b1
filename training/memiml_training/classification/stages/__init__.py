"""The stages that come before meta-training."""
