import pytest

from cuda_clinic.authoring.regions import solution_of, starter_of
from cuda_clinic.errors import ClinicError

CELL = """\
kernel = '''
    // BEGIN SOLUTION
    if (i < n) y[i] = 1;
    // STARTER
    // // a comment
    // y[i] = 1;
    // END SOLUTION
'''
def f():
    ### BEGIN SOLUTION
    wait()
    ### STARTER
    # for i in x:
    #     go(i)
    #
    ### END SOLUTION
    ### BEGIN SOLUTION
    free()
    ### STARTER
    ### END SOLUTION"""


def test_the_solution_keeps_no_marker_and_no_starter():
    assert solution_of(CELL) == "kernel = '''\n    if (i < n) y[i] = 1;\n'''\ndef f():\n    wait()\n    free()"


def test_the_starter_loses_one_comment_mark_and_keeps_its_indentation():
    assert starter_of(CELL) == (
        "kernel = '''\n    // a comment\n    y[i] = 1;\n'''\ndef f():\n    for i in x:\n        go(i)\n"
    )


@pytest.mark.parametrize(
    ("mark", "stub"), [("//", "  // YOUR CODE HERE"), ("#", "  # YOUR CODE HERE\n  raise NotImplementedError()")]
)
def test_a_region_without_a_starter_gets_a_stub_in_its_own_language(mark, stub):
    assert starter_of(f"  {mark} BEGIN SOLUTION\n  x\n  {mark} END SOLUTION") == stub


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# BEGIN SOLUTION\nx", "never closed"),
        ("# BEGIN SOLUTON\nx\n# END SOLUTION", "the solution would be released"),
        ("x\n# STARTER\n# y", "the solution would be released"),
        ("# BEGIN SOLUTION\n# BEGIN SOLUTION", "inside another"),
        ("# BEGIN SOLUTION\n# STARTER\nx = 1\n# END SOLUTION", "`x = 1` is not commented out"),
    ],
)
def test_a_malformed_region_is_refused(text, message):
    with pytest.raises(ClinicError, match=message):
        starter_of(text)
