"""scikit-learn's own SVM tests, with our classes swapped in.

docs/from-scikit-learn.md gives the reason for each difference.
"""

import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

DIFFERENT = {
    "the intercept is free": """test_l1_min_c test_sparse_liblinear_intercept_handling
        test_dense_liblinear_intercept_handling""",
    "messages have other words": """test_timeout test_libsvm_convergence_warnings
        test_svc_nonfinite_params""",
    "n_iter_ counts our steps, and two are enough": "test_linear_svm_convergence_warnings",
    "a negative weight is an error": """test_negative_sample_weights_mask_all_samples
        test_negative_weights_svc_leave_just_one_label test_negative_weights_svc_leave_two_labels
        test_negative_weight_equal_coeffs""",
    "a kernel function is checked in fit": "test_svr_errors",
    "a dense fit predicts sparse rows": "test_bad_input",
    "dual has no effect": "test_linearsvc_parameters",
    "break_ties goes with ovo": "test_svc_invalid_break_ties_param",
    "probability stays": """test_probability_raises_futurewarning
        test_svc_nusvc_probA_probB_deprecated""",
    "private names": """test_tweak_params test_gamma_scale
        test_svc_raises_error_internal_representation""",
    # Their function mirrors its upper triangle, which is only right for one set of rows twice.
    "a kernel function predicts from the support vectors": "test_custom_kernel_not_array_input",
}


def test_only_the_documented_differences_fail(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-c", os.devnull, "-p", "no:cacheprovider"]
    command += ["-p", "tests.estimators.swapped", f"--junitxml={tmp_path}/results.xml"]
    command += [f"--rootdir={tmp_path}", "--pyargs", "sklearn.svm.tests"]
    subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, check=False)
    cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
    failed = {
        case.get("name").partition("[")[0]
        for case in cases
        if {part.tag for part in case} & {"failure", "error"}
    }
    assert len(cases) > 200
    # An excuse that is no longer needed fails too.
    assert failed == {name for names in DIFFERENT.values() for name in names.split()}
