"""An assessment in words, for the terminal and the page."""

from lightning_rl.experiments.assess.episodes import IMAGE_SIDE, LoggedEpisodes
from lightning_rl.experiments.assess.verdict import BETTER, CANNOT_TELL, CONFIDENCE, WORSE, Judgement, number

HEADLINES = {
    BETTER: "The policy is better than what the log did",
    WORSE: "The policy is worse than what the log did",
    CANNOT_TELL: "The log cannot tell whether the policy is better",
}
UNSEEN_CAUSES = (
    "This holds only if the observations include all that the logged actions were based on. No check can show that."
)


def finding(judgement: Judgement, logged_return: float) -> str:
    logged = f"The log's episodes have a mean return of {number(logged_return)}."
    if (difference := judgement.difference) is None:
        return f"{logged} No estimate of the policy's can be trusted."
    return (
        f"{logged} The policy's is estimated to be {number(abs(difference.value))} "
        f"{'lower' if difference.value < 0 else 'higher'} ({CONFIDENCE:.0%} interval of the difference: "
        f"{number(difference.low)} to {number(difference.high)})."
    )


def notes(log: LoggedEpisodes, *, is_training_log: bool) -> list[str]:
    found, cut = [], ~log.is_whole
    if is_training_log:
        found.append(
            "The policy was trained on this log, and may have learned some of its noise, which flatters it. "
            "A later log is stronger evidence."
        )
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
