"""Which rows have the wrong label?"""

from rampsvm.audit.finding import find_label_issues
from rampsvm.audit.issues import UNSURE, LabelIssues

__all__ = ["UNSURE", "LabelIssues", "find_label_issues"]
