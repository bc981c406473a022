"""Which rows have the wrong label?"""

from rampsvm.audit.finding import find_label_issues
from rampsvm.audit.giveaways import LabelCopyWarning
from rampsvm.audit.issues import UNSURE, LabelIssues

__all__ = ["UNSURE", "LabelCopyWarning", "LabelIssues", "find_label_issues"]
