"""A class's work: collect it, grade it into nbgrader's gradebook, export the grades and report on them.

Nothing is imported here, because the processes that judge answers should not pay for nbgrader's start-up.
"""
