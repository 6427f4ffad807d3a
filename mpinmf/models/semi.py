"""Semi-NMF (Ding, Li and Jordan, 2010): W >= 0, while A and H may have either sign."""

from mpinmf.data.distribution import Distributed
from mpinmf.data.job import Form, Job
from mpinmf.models.clusters import cluster_start
from mpinmf.models.model import Model, Need, Start
from mpinmf.objectives.constraints import Signed
from mpinmf.solvers.iterate import Iterate
from mpinmf.solvers.side import dense_side


class Semi(Model):
    """H is always the answer to W, so only W is extrapolated."""

    signed_data = draws_start = solves_w_last = has_free_w = True
    form = Form(signed_h=True)

    def lacks(self) -> dict[Need, str]:
        return {
            Need.POSITIVE_FIT: "H has either sign",
            Need.PLAIN_H: "H has either sign",
            Need.LOCAL_COMPONENTS: "the least-squares H has no zeros",
        }

    def iterate(self, job: Job, data: Distributed, start: Start) -> Iterate:
        W, H_t = start.factors or cluster_start(job, data.matrix, start.known)
        for loss in data.losses:
            loss.is_wide = True
        w = dense_side(data.losses[0], W, job.settings, False, self.w_constraint())
        h = dense_side(data.losses[1], H_t, job.settings._replace(solver="hals"), True, Signed())
        if start.factors is None:
            h.update(w.view)
        return Iterate(w, h)
