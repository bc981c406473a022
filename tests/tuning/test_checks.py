from sklearn.utils.estimator_checks import parametrize_with_checks

from rampsvm import SVC, RampSVC, RampSVCCV


@parametrize_with_checks(
    [
        SVC(probability=True),
        RampSVC(probability=True, kernel="linear", multi_class="ovr"),
        RampSVCCV(Cs=[1, 10], gammas=["scale"], cv=3, probability=True),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)
