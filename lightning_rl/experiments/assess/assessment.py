"""From a policy and a log to a verdict, and the files that say it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from lightning_rl.agent.agent import Agent
from lightning_rl.data.offline_data import OfflineData
from lightning_rl.experiments.assess import plots, verdict
from lightning_rl.experiments.assess.episodes import LoggedEpisodes, read_for
from lightning_rl.experiments.assess.evidence import Evidence, Study
from lightning_rl.experiments.assess.verdict import CONFIDENCE, Judgement, check_log, judge, untried_share
from lightning_rl.experiments.report.output import render, write_files
from lightning_rl.runs.random_state import isolated

PAGE, NUMBERS, CHECKSUMS = "assessment.html", "assessment.json", ".assessment_checksums"


@dataclass(frozen=True)
class Assessment:
    log: LoggedEpisodes
    actions: torch.Tensor  # the policy's, in the log's states
    evidence: Evidence | None
    judgement: Judgement
    notes: list[str]

    @property
    def logged_return(self) -> float:
        return float(self.log.returns[self.log.is_whole].mean())

    def numbers(self) -> dict[str, Any]:
        log, difference = self.log, self.judgement.difference
        parts = asdict(difference) if difference else {}
        return {
            "verdict": self.judgement.verdict,
            "reasons": self.judgement.reasons,
            "difference": parts or None,
            "policy_return": {name: self.logged_return + value for name, value in parts.items()} or None,
            "logged_return": self.logged_return,
            "confidence": CONFIDENCE,
            "horizon": log.horizon,
            "episodes": len(log.starts),
            "rows": len(log.rewards),
            "unsupported_share": self.evidence and untried_share(self.evidence),
            "checks": [asdict(check) for check in self.judgement.checks],
            "notes": self.notes,
        }


def assess(agent: Agent, data: OfflineData, *, seed: int = 0, learned_from: str | None = None) -> Assessment:
    """`learned_from` is the fingerprint of the dataset that the agent was trained on, if there was one."""
    log = LoggedEpisodes(read_for(agent, data))
    actions, checks, evidence = log.actions_of(agent), check_log(log.rows.dataset), None
    if all(check.passed for check in checks):
        with isolated(seed, torch.device("cpu")), torch.enable_grad():
            evidence = Study(log).evidence(actions)
    # A run took its log as it is, or in terms like the policy's, such as numbers for choices.
    is_same = bool(learned_from) and any(
        learned_from == each.fingerprint() for each in (data.transitions, log.rows.dataset)
    )
    return Assessment(log, actions, evidence, judge(checks, evidence), verdict.notes(log, is_training_log=is_same))


def write_assessment(assessment: Assessment, out: Path, policy: str, dataset: str, action_names: list[str]) -> None:
    evidence, judgement, log = assessment.evidence, assessment.judgement, assessment.log
    with np.errstate(all="ignore"):  # a fit that ran away is drawn too
        figures = {
            "returns": plots.plot_returns(log.returns[log.is_whole].numpy(), judgement.difference),
            "actions": plots.plot_actions(log, assessment.actions, action_names),
        }
        if evidence:
            figures |= {"support": plots.plot_support(evidence), "calibration": plots.plot_calibration(evidence)}
        if evidence and log.horizon > 1:
            figures["curves"] = plots.plot_curves(evidence, with_policy=judgement.difference is not None)
    numbers = assessment.numbers() | {"checkpoint": policy, "dataset": dataset}
    page = render("assess/page.html", **numbers, judgement=judgement, figures=figures, text=verdict, plots=plots)
    write_files(out, {PAGE: page, NUMBERS: f"{json.dumps(numbers, indent=2, allow_nan=False)}\n".encode()}, CHECKSUMS)
