"""Apply a fitted model to a table or an image from another instrument."""
