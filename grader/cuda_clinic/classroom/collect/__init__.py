"""From a platform's download and a roster to nbgrader's submitted folder and its list of students."""

from cuda_clinic.classroom.collect.collector import collect

__all__ = ["collect"]
