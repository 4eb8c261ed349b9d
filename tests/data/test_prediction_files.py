import pandas as pd
import pytest

from audit.data.prediction_files import read_predictions


@pytest.mark.parametrize(
    ("name", "written"),
    [("-1", "'-1"), ("=1+1", "'=1+1"), *((name, name) for name in ("=1+1", "_other", "<script>", "../x"))],
)
def test_a_class_may_be_spelt_as_it_is_or_as_the_manifest_stores_it(tmp_path, name, written):
    path = tmp_path / "p.csv"
    path.write_text(f"id,label,logit_b,logit_{written}\n0,{written},1,2\n1,b,3,4\n")
    expected = {"test": pd.DataFrame({"id": ["0", "1"], "label": [name, "b"]})}
    assert read_predictions(path, [name, "b"], expected, ["test"])["test"].logits.tolist() == [[2, 1], [4, 3]]
