"""The parts of MemIML (Zhao et al. 2022) that classification and dialogue share."""
