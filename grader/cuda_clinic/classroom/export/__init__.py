"""From the gradebook to grade files, the class report and feedback."""

from cuda_clinic.classroom.export.grades import export

__all__ = ["export"]
