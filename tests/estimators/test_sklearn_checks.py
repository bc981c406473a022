from sklearn.utils.estimator_checks import parametrize_with_checks

from rampsvm import SVC, RampSVC


@parametrize_with_checks(
    [SVC(), RampSVC(), SVC(kernel="linear"), SVC(kernel="precomputed"), SVC(multi_class="ovr")]
)
def test_estimator_checks(estimator, check):
    check(estimator)
