import sys

from geo.bench.timing import run


def test_a_program_is_not_given_its_caller_s_memory():
    assert run([sys.executable, "-S", "-c", ""]).peak_mb is None
    caller = "import sys; from geo.bench.timing import run; print(run(sys.argv[1:]).peak_mb)"
    large = [sys.executable, "-S", "-c", "b'x' * 300_000_000"]
    # A shell forks, which clears the peak that the caller would get from pytest.
    found = run(["sh", "-c", '"$@"; true', "sh", sys.executable, "-c", caller, *large])
    assert 300 <= float(found.output) < 350
