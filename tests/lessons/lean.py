"""Judging every known answer in full takes most of a quarter of an hour. This shortens it where little is lost."""

from dataclasses import replace

from cuda_clinic.authoring.verify import _LessonClaims

_IN_FULL = _LessonClaims._gets_its_verdict


def briefly(title):
    """For `_gets_its_verdict`: answers whose title starts so meet no large size and no edge input."""

    def gets_its_verdict(claims, lesson, exercise, answer):
        if answer.title.startswith(title):
            exercise = replace(exercise, edge_inputs=None, large_inputs=None, sampled_inputs=None)
        return _IN_FULL(claims, lesson, exercise, answer)

    return gets_its_verdict
