"""Works out what a write changes: the rows to store, and the task's counts. Long loops are steps, so they can pause."""
