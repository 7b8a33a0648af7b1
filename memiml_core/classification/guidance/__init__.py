"""Places each label from three kinds of evidence: its examples, its name, and the unlabelled pile."""
