"""Mutation testing of a lesson: small changes to each solution, which the exercise's inputs should all refuse."""
