"""From evidence to `better`, `worse` or `cannot tell`, and that verdict in words."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from lightning_rl.data.datasets import Dataset
from lightning_rl.experiments.assess.episodes import IMAGE_SIDE, LoggedEpisodes
from lightning_rl.experiments.assess.evidence import Evidence

BETTER, WORSE, CANNOT_TELL = "better", "worse", "cannot tell"
CONFIDENCE = 0.95
FEWEST_EPISODES = 20
LONGEST_HORIZON = 2000
MOST_UNTRIED = 0.1
MOST_ON_FRINGE = 1 / 3
LEAST_VARIETY = 0.04
CALIBRATION_SLACK = 0.25  # of the returns' deviation, or of the difference that is claimed
NEGLIGIBLE = 0.02  # of the returns' deviation

POLICY, BASELINE, LOG = "policy", "baseline", "log"
UNSEEN_CAUSES = (
    "This holds only if the observations include all that the logged actions were based on. No check can show that."
)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Judgement:
    verdict: str
    checks: list[Check]
    difference: Estimate | None  # the policy's mean return less the other's; None unless every check passed
    against: str = LOG  # or `BASELINE`
    is_alike: bool = False  # whether the two take the same action in every logged state

    @property
    def headline(self) -> str:
        other = "what the log did" if self.against == LOG else "the baseline"
        if self.verdict == CANNOT_TELL:
            return "The log cannot tell whether the policy is better" + f" than {other}" * (self.against != LOG)
        return f"The policy is {self.verdict} than {other}"

    @property
    def reasons(self) -> list[str]:
        """Why the verdict is `cannot tell`."""
        found = [check.finding for check in self.checks if not check.passed]
        if self.is_alike:
            return ["The policy and the baseline take the same action in every situation of the log.", *found]
        if self.verdict == CANNOT_TELL and self.difference:
            return [f"The policy's return is too close to the {self.against}'s for this much data to tell them apart."]
        return found


def check_log(dataset: Dataset) -> list[Check]:
    """What must hold before a fit is worth making."""
    lengths = dataset.episode_lengths()
    strays = int(((lengths == 1) & ~dataset.terminals[dataset.ends]).sum())
    count, longest = len(lengths) - strays, int(lengths.max())
    cutting = "If the process runs on without end, cut it into stretches with --data.max_episode_steps."
    if strays > len(dataset) / 2:
        finding = (
            "Most rows stand alone, so the log does not show what an action leads to later. Put the rows in time "
            "order. If each decision is complete in itself, mark its row as terminal."
        )
        return [Check("episodes", False, finding)]
    if count < FEWEST_EPISODES:
        finding = f"The log has too few episodes: {count}, where it takes at least {FEWEST_EPISODES}. {cutting}"
        return [Check("episodes", False, finding)]
    checks = [Check("episodes", True, f"The log has {count:,} episodes, and it takes at least {FEWEST_EPISODES}.")]
    if longest > LONGEST_HORIZON:
        finding = f"The fit cannot span episodes of {longest:,} steps: it looks at most {LONGEST_HORIZON:,} ahead."
        checks.append(Check("horizon", False, f"{finding} {cutting}"))
    return checks


def judge(checks: list[Check], evidence: Evidence | None, baseline: Evidence | None = None) -> Judgement:
    """Against the `baseline`, or else the log. If one of the log's `checks` failed, there is no evidence."""
    if evidence is None:
        return Judgement(CANNOT_TELL, checks, None)
    judged = {POLICY: evidence} | ({BASELINE: baseline} if baseline else {})
    deviation, (error, noise) = evidence.returns.std(), calibration_error(evidence)
    claimed = abs(_gains(evidence, baseline).mean()) if all(map(_is_bounded, judged.values())) else 0
    allowed = noise + CALIBRATION_SLACK * max(deviation, claimed) + _rounding(evidence)
    checks = [*checks, _variety(evidence), _calibration(error, allowed)]
    for who, each in judged.items():
        own = [_support(untried_share(each), who), _horizon(each, who)] + [_drift(each, who)] * _has_path(each)
        checks += own if who == POLICY else [replace(check, name=f"{who} {check.name}") for check in own]
    if not all(check.passed for check in checks):
        return Judgement(CANNOT_TELL, checks, None)
    difference, negligible = estimate(evidence, baseline), NEGLIGIBLE * deviation + _rounding(evidence)
    verdict = BETTER if difference.low > negligible else WORSE if difference.high < -negligible else CANNOT_TELL
    return Judgement(verdict, checks, difference)


def estimate(evidence: Evidence, baseline: Evidence | None = None) -> Estimate:
    """Of the policy's mean return, less the baseline's or else the log's."""
    gains, returns = _gains(evidence, baseline), evidence.returns
    value, reach = float(gains.mean()), float(half_width(gains)) + abs(calibration_error(evidence)[0])
    # An untried action could lead to anything, so that share of the episodes counts as the worst and best logged.
    down, up = float(returns.mean() - returns.min()), float(returns.max() - returns.mean())
    own, other = untried_share(evidence), untried_share(baseline) if baseline else 0
    return Estimate(value, value - reach - own * down - other * up, value + reach + own * up + other * down)


def _gains(evidence: Evidence, baseline: Evidence | None) -> np.ndarray:
    """Member by member, so that the luck of a resample cancels out."""
    gains: np.ndarray = evidence.policy_curves - (baseline.policy_curves if baseline else evidence.refitted_curves)
    return gains[:, -1]


def half_width(members: np.ndarray) -> np.ndarray:
    """Of the interval around their mean. Refits scatter as estimates from other logs would, so there is no √n."""
    width: np.ndarray = stats.t.ppf((1 + CONFIDENCE) / 2, len(members) - 1) * members.std(axis=0, ddof=1)
    return width


def untried_share(evidence: Evidence) -> float:
    """In the log's states, or on the policy's own path if that is more."""
    logged = float((evidence.policy_support < 0).mean())
    return max(logged, evidence.untried_on_path) if _has_path(evidence) else logged


def calibration_error(evidence: Evidence) -> tuple[float, float]:
    """The mean error in predicting the returns of unseen episodes, and how much of that chance could explain."""
    errors = (evidence.predicted - evidence.returns)[~np.isnan(evidence.predicted)]
    return (float(errors.mean()), 2 * float(stats.sem(errors))) if len(errors) > 1 else (np.inf, 0.0)


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def _rounding(evidence: Evidence) -> float:
    return 1e-6 * max(map(abs, evidence.possible))


def _is_bounded(evidence: Evidence) -> bool:
    """Errors compound from step to step, and a fit that has run away ends where no rewards could add up to."""
    (low, high), finals = evidence.possible, np.r_[evidence.policy_curves[:, -1], evidence.refitted_curves[:, -1]]
    slack = 0.1 * (high - low) + _rounding(evidence)
    return bool(((finals >= low - slack) & (finals <= high + slack)).all())


def _has_path(evidence: Evidence) -> bool:
    """Whether the policy goes anywhere, and the fit can say where."""
    return len(evidence.logged_curve) > 1 and _is_bounded(evidence)


def _variety(evidence: Evidence) -> Check:
    if evidence.variety >= LEAST_VARIETY:
        return Check("variety", True, "The log tried different actions in like situations.")
    finding = (
        "The log nearly always takes the same action in the same situation, so it does not show what another would "
        "do. Log a period in which the actions vary at random, within safe limits."
    )
    return Check("variety", False, finding)


def _support(untried: float, who: str) -> Check:
    finding = (
        f"{untried:.0%} of the {who}'s actions were seldom or never tried in such a situation; at most "
        f"{MOST_UNTRIED:.0%} may be."
    )
    advice = " Train a policy that stays closer to the log, or log more varied actions."
    advice = advice if who == POLICY else " Log a period in which the actions vary around the baseline's."
    return Check("support", untried <= MOST_UNTRIED, finding + advice * (untried > MOST_UNTRIED))


def _calibration(error: float, allowed: float) -> Check:
    passed = bool(abs(error) <= allowed)
    finding = (
        f"Asked for the log's own mean return, on episodes that it had not seen, the fit is off by {number(abs(error))}"
        f"; at most {number(allowed)} is allowed."
    )
    return Check("calibration", passed, finding + " The observations may lack something that matters." * (not passed))


def _horizon(evidence: Evidence, who: str) -> Check:
    passed, steps = _is_bounded(evidence), len(evidence.logged_curve)
    span = f"the {steps:,} steps of the longest episode" if steps > 1 else "the one step of an episode"
    span += f" for the {who}" * (who != POLICY)
    finding = (
        f"Over {span}, every refit stays near what the logged rewards could add up to."
        if passed
        else f"The fit cannot span {span}: it runs away, beyond what the logged rewards could add up to."
    )
    return Check("horizon", passed, finding)


def _drift(evidence: Evidence, who: str) -> Check:
    finding = (
        f"The {who} would spend about {evidence.fringe_on_path:.0%} of its time at the edge of the situations in the "
        f"log, or beyond; at most {MOST_ON_FRINGE:.0%} is allowed."
    )
    return Check("drift", evidence.fringe_on_path <= MOST_ON_FRINGE, finding)


def finding(judgement: Judgement, logged_return: float) -> str:
    logged = f"The log's episodes have a mean return of {number(logged_return)}."
    if (difference := judgement.difference) is None:
        wanted = "the policy's" if judgement.against == LOG else "the policy's lead over the baseline"
        return f"{logged} No estimate of {wanted} can be trusted."
    direction = ("lower" if difference.value < 0 else "higher") + " than the baseline's" * (judgement.against != LOG)
    return (
        f"{logged} The policy's is estimated to be {number(abs(difference.value))} {direction} "
        f"({CONFIDENCE:.0%} interval of the difference: "
        f"{number(difference.low)} to {number(difference.high)})."
    )


def notes(log: LoggedEpisodes, *, trained_on_it: Sequence[str] = ()) -> list[str]:
    cut = ~log.is_whole
    found = [
        f"The {who} was trained on this log, and may have learned some of its noise, which flatters it. "
        "A later log is stronger evidence."
        for who in trained_on_it
    ]
    if cut.any():
        found.append(
            f"{int(cut.sum()):,} of the {len(cut):,} episodes were cut off before step {log.horizon:,}. The fit learns "
            "from them, but the log's return is that of the others."
        )
    if len(log.rows) < len(log.rows.dataset):
        found.append(f"Of the log's {len(log.rows.dataset):,} rows, {len(log.rows):,} were used, in whole episodes.")
    if log.rows.observations.images:
        found.append(f"The fit sees images at {IMAGE_SIDE} by {IMAGE_SIDE} pixels, and misses any finer detail.")
    return found


def summary(judgement: Judgement, logged_return: float, notes: list[str]) -> list[str]:
    lines = [f"verdict: {judgement.verdict}", finding(judgement, logged_return), *judgement.reasons]
    return lines + [UNSEEN_CAUSES] * (judgement.verdict != CANNOT_TELL) + [f"Note: {note}" for note in notes]
