"""Works out what a file holds, and finds its examples."""
