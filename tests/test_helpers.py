import sqlite3

import pytest

from tests.helpers import EXAMPLE, count


def test_count_refuses_a_misspelt_table(run):
    assert count("records") == 0
    with pytest.raises(AssertionError, match="no such table"):
        count("recrods")
    run("import", EXAMPLE)
    assert count("records") == 10
    with pytest.raises(sqlite3.OperationalError, match="no such table"):
        count("recrods")
