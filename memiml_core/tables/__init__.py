"""What files and data frames share: finding columns by name, and reading labels out of cells."""
