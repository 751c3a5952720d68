import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from superwitness.plugin.text import unguarded, write_csv


@pytest.mark.parametrize("cell", ["=1+1", " =1+1", "\n@SUM(A1)", "＝1", "\t1"])
def test_a_formula_is_written_as_text(cell):
    assert write_csv([[cell, -1]]) == f'\ufeff"\'{cell}",-1\r\n'


@given(st.lists(st.text("'=-@ \t\r\n\",;a＋"), min_size=1))
def test_any_text_comes_back(cells):
    [row] = csv.reader(io.StringIO(write_csv([cells], continued=True), newline=""))
    assert list(map(unguarded, row)) == cells
