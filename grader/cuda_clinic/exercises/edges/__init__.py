"""Edge inputs: many small calls that cover the sizes and values which an exercise allows."""
