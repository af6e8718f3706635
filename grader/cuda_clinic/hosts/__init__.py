"""What the runtime needs to know of the program that calls it, for each language."""
