"""The paper's generator, whose memory holds a value for each whole line. Bundles of format 1 are of this kind."""
