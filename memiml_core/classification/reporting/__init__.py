"""How good a task is: by cross-validation on its examples, or against examples that it was not taught."""
