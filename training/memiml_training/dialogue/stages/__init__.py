"""The stages that train a generator, in order: keys, language model, memory, confidence."""
