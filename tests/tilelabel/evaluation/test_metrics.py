import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import tilelabel
from tests.support.clouds import write_las, write_ply, xyz_columns
from tilelabel.errors import BadFileError
from tilelabel.evaluation.metrics import Confusion

XYZ = np.arange(12.0).reshape(4, 3)


@pytest.mark.filterwarnings("ignore:A single label was found")
@given(st.lists(st.tuples(st.sampled_from([1, 2, 5, 6, 255]), st.sampled_from([1, 2, 5, 6, 17])), min_size=1))
def test_scores_match_scikit_learn(pairs):
    truth, predicted = np.array(pairs, np.uint8).T
    confusion = Confusion()
    confusion.add(truth[:3], predicted[:3])
    confusion.add(truth[3:], predicted[3:])
    result = confusion.evaluation()
    precision, recall, f1, support = metrics.precision_recall_fscore_support(truth, predicted, zero_division=0)
    expected = np.column_stack([metrics.jaccard_score(truth, predicted, average=None), precision, recall, f1, support])
    found = [[row.iou, row.precision, row.recall, row.f1, row.reference_points] for row in result.classes]
    assert np.array(found) == pytest.approx(expected)
    assert result.overall_accuracy == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert result.mean_iou == pytest.approx(
        metrics.jaccard_score(truth, predicted, labels=np.unique(truth), average="macro")
    )
    assert result.confusion_matrix.codes == sorted({*truth, *predicted})
    assert result.confusion_matrix.counts == metrics.confusion_matrix(truth, predicted).tolist()


@pytest.mark.parametrize(("merge", "accuracy"), [(False, 1 / 3), (True, 2 / 3)])
def test_files_are_compared_without_their_unclassified_points(tmp_path, merge, accuracy):
    predicted = write_las(tmp_path / "predicted.laz", XYZ, classes=[2, 2, 3, 6])
    reference = write_ply(tmp_path / "truth.ply", xyz_columns(XYZ) | {"label": np.array([0, 2, 5, 5], np.uint8)})
    result = tilelabel.evaluate(predicted, reference, merge_vegetation=merge)
    assert (result.points, result.overall_accuracy) == (3, pytest.approx(accuracy))


@pytest.mark.parametrize(
    ("xyz", "classes", "cause"),
    [(XYZ[:3], 2, "has 3 points"), (XYZ[[0, 1, 3, 2]], 2, "point 3 lies elsewhere"), (XYZ, 0, "no classified points")],
)
def test_an_unusable_reference_is_refused(tmp_path, xyz, classes, cause):
    with pytest.raises(BadFileError, match=cause):
        tilelabel.evaluate(write_las(tmp_path / "a.las", XYZ), write_las(tmp_path / "b.las", xyz, classes=classes))
