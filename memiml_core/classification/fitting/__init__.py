"""What a classifier measures of a task's support set."""
