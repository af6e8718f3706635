"""Which error codes count as read."""

import pytest

from cuda_clinic.hosts.cpp.unread import UnreadErrors


@pytest.mark.parametrize(
    ("statements", "is_unread"),
    [
        ("cudaFree(p);", True),
        ("puts(text), cudaFree(p);", True),
        ("if (n) cudaFree(\np);", True),
        ("cudaError_t status = cudaFree(p);", True),
        ("cudaError_t status; status = cudaFree(p); status = cudaFree(q);", True),
        ("CHECK(cudaFree(p));", False),
        ("if (cudaFree(p)) return 1;", False),
        ("return cudaFree(p);", False),
        ("auto status = cudaFree(p); if (status != cudaSuccess) return 1;", False),
        ("cudaError_t status = cudaFree(p), other = status;", False),
        ("global_status = cudaFree(p);", False),
        ("thrust::device_free(p);", False),
    ],
)
def test_a_failed_call(statements, is_unread):
    unread = UnreadErrors(f"int main() {{\n{statements}\n}}")
    unread.returned("cudaFree", 2, 1)
    assert bool(unread.take()) == is_unread


def test_the_first_failure_is_named_and_reading_the_last_error_counts():
    unread = UnreadErrors("int main() {\nk<<<0, 1>>>();\ncudaFree(p);\ncudaFree(p);\nCHECK(cudaGetLastError());\n}")
    for is_read in (False, True):
        unread.launch_failed("k", 2, 9)
        unread.returned("cudaFree", 3, 1)
        unread.returned("cudaFree", 4, 1)
        if is_read:
            unread.returned("cudaGetLastError", 5, 1)
        finding = unread.take()
        assert (finding.line, finding.count) == (2, 1 if is_read else 3)
        assert "the launch of `k` on line 2, with `cudaErrorInvalidConfiguration`" in finding.message


@pytest.mark.parametrize(("call", "line"), [("if (cudaSetDevice(9))", None), ("cudaSetDevice(9);", 2)])
def test_clearing_the_last_error_is_no_failure_of_its_own(call, line):
    unread = UnreadErrors(f"int main() {{\n{call}\ncudaGetLastError();\n}}")
    unread.returned("cudaSetDevice", 2, 101)
    unread.returned("cudaGetLastError", 3, 101)
    finding = unread.take()
    assert (finding and (finding.line, finding.count)) == (line and (line, 1))
