"""One module for each kind of picture, and the canvas that they share. `choice` picks those that explain a fault."""
