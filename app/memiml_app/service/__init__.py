"""Teaching and predicting, over a store and a scheduler. It knows no HTTP."""
