"""What is done to a text before and after the encoder reads it."""
