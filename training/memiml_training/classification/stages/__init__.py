"""The stages that come before and after meta-training."""
