"""From a policy and a log to a verdict, and the files that say it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_rl.agent.agent import Agent
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.experiments.assess import plots, verdict
from lightning_rl.experiments.assess.baseline import baseline_actions
from lightning_rl.experiments.assess.episodes import LoggedEpisodes, read_for
from lightning_rl.experiments.assess.evidence import Evidence, Study
from lightning_rl.experiments.assess.verdict import (
    BASELINE,
    CONFIDENCE,
    POLICY,
    Estimate,
    Judgement,
    check_log,
    estimate,
    judge,
    untried_share,
)
from lightning_rl.experiments.report.output import render, write_files
from lightning_rl.runs.random_state import isolated

PAGE, NUMBERS, CHECKSUMS = "assessment.html", "assessment.json", ".assessment_checksums"


@dataclass(frozen=True)
class Assessment:
    """Both dicts have an entry for the policy, and one for any baseline."""

    log: LoggedEpisodes
    actions: dict[str, torch.Tensor]  # in the log's states
    evidence: dict[str, Evidence]  # empty if the log is not worth a fit
    judgement: Judgement
    notes: list[str]

    @property
    def gains(self) -> dict[str, Estimate]:
        """Each one's mean return less the log's, if every check passed."""
        return {who: estimate(each) for who, each in self.evidence.items() if self.judgement.difference}

    @property
    def logged_return(self) -> float:
        return float(self.log.returns[self.log.is_whole].mean())

    def numbers(self) -> dict[str, Any]:
        log, difference = self.log, self.judgement.difference
        returns = {
            who: {name: self.logged_return + value for name, value in asdict(gain).items()}
            for who, gain in self.gains.items()
        }
        shares = {who: untried_share(each) for who, each in self.evidence.items()}
        return {
            "verdict": self.judgement.verdict,
            "reasons": self.judgement.reasons,
            "difference": difference and asdict(difference),
            "policy_return": returns.get(POLICY),
            "baseline_return": returns.get(BASELINE),
            "logged_return": self.logged_return,
            "confidence": CONFIDENCE,
            "horizon": log.horizon,
            "episodes": len(log.starts),
            "rows": len(log.rewards),
            "unsupported_share": shares.get(POLICY),
            "baseline_unsupported_share": shares.get(BASELINE),
            "checks": [asdict(check) for check in self.judgement.checks],
            "notes": self.notes,
        }


def assess(
    agent: Agent,
    data: OfflineData,
    *,
    baseline: Agent | None = None,
    seed: int = 0,
    learned_from: Sequence[str | None] = (),
) -> Assessment:
    """`learned_from` has the fingerprints of the datasets that the agent and the baseline were trained on, if any."""
    log = LoggedEpisodes(read_for(agent, data))
    # A run took its log as it is, or in terms like the policy's, such as numbers for choices.
    logs = [data.transitions, log.rows.dataset]
    actions, checks, evidence = {POLICY: log.actions_of(agent)}, check_log(log.rows.dataset), {}
    if baseline is not None:
        actions[BASELINE] = baseline_actions(baseline, log, data)
        logs.append(data.transitions)
    if all(check.passed for check in checks):
        with isolated(seed, torch.device("cpu")), torch.enable_grad():
            study = Study(log)
            evidence = {who: study.evidence(each) for who, each in actions.items()}
    judgement = judge(checks, evidence.get(POLICY), evidence.get(BASELINE))
    if baseline is not None:
        judgement = replace(judgement, against=BASELINE, is_alike=torch.equal(actions[POLICY], actions[BASELINE]))
    fingerprints = {each.fingerprint() for each in logs} if any(learned_from) else set()
    trained = [who for who, each in zip(actions, learned_from, strict=False) if each in fingerprints]
    return Assessment(log, actions, evidence, judgement, verdict.notes(log, trained_on_it=trained))


def write_assessment(
    assessment: Assessment, out: Path, sources: dict[str, str | None], action_names: list[str]
) -> None:
    """`sources` names the `checkpoint`, the `dataset` and the `baseline`."""
    evidence, judgement, log = assessment.evidence, assessment.judgement, assessment.log
    with np.errstate(all="ignore"):  # a fit that ran away is drawn too
        figures = {
            "returns": plots.plot_returns(log.returns[log.is_whole].numpy(), assessment.gains),
            "actions": plots.plot_actions(log, assessment.actions, action_names),
        }
        if evidence:
            figures["support"] = plots.plot_support(evidence)
            figures["calibration"] = plots.plot_calibration(evidence[POLICY])
        if evidence and log.horizon > 1:
            figures["curves"] = plots.plot_curves(evidence, with_policy=judgement.difference is not None)
    numbers = assessment.numbers() | sources
    page = render("assess/page.html", **numbers, judgement=judgement, figures=figures, text=verdict, plots=plots)
    write_files(out, {PAGE: page, NUMBERS: f"{json.dumps(numbers, indent=2, allow_nan=False)}\n".encode()}, CHECKSUMS)
