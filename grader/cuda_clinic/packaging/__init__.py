"""An assignment in the form that another platform takes: a Colab notebook, or a Gradescope autograder."""
