"""Rules that only a fit can check, in any design."""

from riskset.audit.findings import Audit, Finding, Rule, ran
from riskset.errors import Location, listing
from riskset.spec.study import Study

SEPARATION = Rule(
    "separation",
    "warning",
    detects="Some terms predict a response perfectly, so their coefficients are infinite. They are left empty.",
    bias="Probabilities of 0 or 1 mean that some subjects never make a choice, so no weight can stand in for it.",
    remedy="merge levels, drop the term, or restrict the study to those who have a real choice",
    failing="""
        # Nobody at the rural site is ever treated.
        timing: {baseline: [site]}
        treatment: {model: cd4 + site}
    """,
    mended="data: {where: site != 'rural'}\ntiming: {baseline: [site]}\ntreatment: {model: cd4 + site}",
)
FEW_CLUSTERS = Rule(
    "few-clusters",
    "warning",
    detects="Sandwich or bootstrap errors rest on fewer than 30 clusters.",
    bias="Such errors are too small on average, and their intervals too narrow.",
    remedy="read the intervals as too narrow, or cluster on smaller units if they are independent",
    failing="data: {cluster: site}     # three sites",
    mended="data: {cluster: clinic}   # sixty clinics",
)

MIN_CLUSTERS = 30


def separation(study: Study, model: str, terms: list[str], location: Location | None) -> Finding:
    return SEPARATION.finding(study, f"in {model}, the coefficients of {listing(terms)} are infinite", location)


def audit_clusters(study: Study, clusters: int) -> Audit:
    message = f"the errors rest on {clusters} " + ("clusters" if study.data.cluster else "subjects")
    few = clusters < MIN_CLUSTERS and bool(study.data.cluster or study.data.weight or study.analyses)
    return ran([FEW_CLUSTERS], [FEW_CLUSTERS.finding(study, message, study.locate("data", "cluster"))] * few)
