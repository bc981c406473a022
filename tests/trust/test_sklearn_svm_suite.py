"""scikit-learn's own SVM tests, from its installed package, with our SVC in place of theirs."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

# The tests that may fail, under the row of docs/switching.md that says why.
DELIBERATE = {
    "Negative weights": [
        "test_negative_sample_weights_mask_all_samples",
        "test_negative_weights_svc_leave_just_one_label",
        "test_negative_weights_svc_leave_two_labels",
        "test_negative_weight_equal_coeffs",
    ],
    "Last digits": [
        "test_libsvm_parameters",
        "test_precomputed",
        "test_svc_clone_with_callable_kernel",
        "test_svc[linear]",
        "test_unsorted_indices",
        "test_sparse_realdata",
    ],
    "Sparse rows for a model fitted on dense ones": ["test_bad_input"],
    "A callable kernel": ["test_custom_kernel_not_array_input"],
    "`probability=True`": [
        "test_probability_raises_futurewarning",
        "test_svc_nusvc_probA_probB_deprecated",
    ],
    "Messages": ["test_svc_nonfinite_params", "test_libsvm_convergence_warnings", "test_timeout"],
    "Private attributes": [
        "test_gamma_scale",
        "test_tweak_params",
        "test_svc_raises_error_internal_representation",
    ],
}

RUNNER = """
import sys, pytest, sklearn.svm, rampsvm
sklearn.svm.SVC = rampsvm.SVC
modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
pytest.main(["-p", "no:cacheprovider", "--tb=no", "--junitxml=results.xml", "--pyargs", *modules])
"""


def name_of(case):
    name, _, parameters = case.get("name").partition("[")
    return f"{name}[linear]" if name == "test_svc" and "linear" in parameters else name


def test_only_deliberate_differences_fail(tmp_path):
    subprocess.run([sys.executable, "-c", RUNNER], cwd=tmp_path, check=True, capture_output=True)
    cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
    failed = {name_of(c) for c in cases if any(note.tag in ("failure", "error") for note in c)}
    assert len(cases) > 200
    assert "test_gamma_scale" in failed  # which shows that our class was the one tested
    assert failed <= {name for names in DELIBERATE.values() for name in names}


def test_each_deliberate_difference_is_in_the_manual():
    manual = (Path(__file__).parents[2] / "docs" / "switching.md").read_text()
    assert [row for row in DELIBERATE if f"| {row} |" not in manual] == []
