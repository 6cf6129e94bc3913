"""The `data` section: where the data are, and who is who in them."""

from riskset.spec.fields import Expression, Label, Labels, Section


class Data(Section):
    path: Label | None = None
    """A file, folder or glob, relative to the study file. `--data` takes its place."""
    subject: Label
    """The column that identifies a subject."""
    join: Labels = []
    """Tables with one row per subject, whose columns are added."""
    where: Expression | None = None
    """Which whole subjects to keep, by baseline variables."""
    cluster: Label | None = None
    """The unit of variances and resamples. The default is the subject."""
    cluster_order: Label | None = None
    """The order in which a cluster takes the decisions of one period."""
    weight: Label | None = None
    """A sampling weight, one positive value per subject."""
    wide: dict[Label, list[Label | None]] = {}
    """For one row per subject: each time-varying column's source columns, in periods 0, 1, ..."""
