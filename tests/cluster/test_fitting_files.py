import pytest

import likeliest as lk

MODEL = lk.HMM([1], [[1]], lk.Gaussian([[0, 0]], 1))


def test_skipped_rows_are_reported_and_column_names_are_kept(client, tmp_path):
    (tmp_path / "1.csv").write_text("speed,depth\n1,10\n# recalibrated\n2,20\n")
    (tmp_path / "2.csv").write_text("speed,depth\n3,30\n")
    with pytest.warns(UserWarning, match=r"1\.csv: skipped 1 comment line"):
        model = lk.fit(MODEL, tmp_path, 1, client=client).model
    assert model.feature_names == ("speed", "depth")
    assert model.emissions.means.tolist() == [[2, 20]]


def test_files_with_permuted_columns_need_an_explicit_order(client, tmp_path):
    (tmp_path / "1.csv").write_text("speed,depth\n1,10\n")
    (tmp_path / "2.csv").write_text("depth,speed\n30,3\n")
    with pytest.raises(lk.InputError, match=r"2\.csv has the columns \('depth', 'speed'\)"):
        lk.fit(MODEL, tmp_path, 1, client=client)
    files = lk.Files(tmp_path, columns=["speed", "depth"])
    assert lk.fit(MODEL, files, 1, client=client).model.emissions.means.tolist() == [[2, 20]]
