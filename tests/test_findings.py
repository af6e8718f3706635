from cuda_clinic.findings import Finding, distinct


def test_repeats_go_and_an_error_replaces_its_warning():
    warning, error = Finding("race", "warning", 3, "maybe"), Finding("race", "error", 3, "surely\nfirst")
    repeat, elsewhere = Finding("race", "error", 3, "surely\nagain"), Finding("race", "warning", 4, "maybe")
    assert distinct([elsewhere, warning, error, repeat]) == (error, elsewhere)
