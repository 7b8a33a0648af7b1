"""Pretrained models: loading, LoRA, batches without padding, and faster forms of their layers."""
