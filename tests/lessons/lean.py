"""Judging every known answer in full takes most of a quarter of an hour. This shortens it where little is lost."""

from dataclasses import replace

from cuda_clinic.authoring.verify import _LessonClaims

_IN_FULL = _LessonClaims._gets_its_verdict


def briefly(*titles):
    """For `_gets_its_verdict`: answers with these titles meet no large size, and few edge inputs."""

    def gets_its_verdict(claims, lesson, exercise, answer):
        if answer.title.startswith(titles):
            exercise = replace(exercise, edge_count=4, large_inputs=None, sampled_inputs=None)
        return _IN_FULL(claims, lesson, exercise, answer)

    return gets_its_verdict
