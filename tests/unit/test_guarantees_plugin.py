import pytest

PAGE = "[test_linked](../tests/test_single.py) and [a whole file](../tests/test_whole.py)"
SINGLE = """
import pytest

@pytest.mark.parametrize("value", [1, 2])
def test_linked(value):
    if value == 2:
        pytest.skip("no disk")

@pytest.mark.skip
def test_unlinked(): ...
"""
WHOLE = """
import pytest

@pytest.mark.xfail
def test_expected_failure():
    assert False
"""


@pytest.fixture
def run_pytest(pytester):
    pytester.makefile(".md", **{"docs/guarantees": PAGE})
    pytester.makepyfile(**{"tests/test_single": SINGLE, "tests/test_whole": WHOLE})
    return lambda *flags: pytester.runpytest("-p", "tests.support.guarantees_plugin", *flags)


def test_skipped_guarantee_fails_with_flag(run_pytest):
    result = run_pytest("--require-guarantees")
    result.assert_outcomes(passed=1, failed=2, skipped=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    assert "no disk" in result.stdout.str()


def test_skipped_guarantee_passes_without_flag(run_pytest):
    run_pytest().assert_outcomes(passed=1, skipped=2, xfailed=1)
