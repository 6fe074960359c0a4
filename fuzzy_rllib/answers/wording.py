"""Numbers and verdicts in plain words. A verdict claims no more than its test shows."""

import math
from collections import Counter

import numpy as np

from fuzzy_rllib.analysis.statistics import ALPHA, Estimate
from fuzzy_rllib.answers.comparing import Finding, Pairing

_JOINT_WORDS = {
    "better": "better on most seeds",
    "worse": "worse on most seeds",
    "not significant": "no significant difference",
    "incomplete": "incomplete",
}


def number(value: float | None, digits: int = 4) -> str:
    """A few significant digits, or the whole of a whole part up to a billion."""
    if value is None or math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"


def p_value(p: float | None) -> str:
    """Two digits, but never rounded across the level of significance."""
    if p is None:
        return "-"
    return f"{p:.4g}" if abs(p - ALPHA) < 0.001 else f"{p:.2g}"


def estimate(of: Estimate | None) -> str:
    """Such as `12.5 [10.1, 14.9]`."""
    if of is None or of.low is None:
        return number(of.value if of else None)
    return f"{number(of.value)} [{'zero width' if of.zero_width else f'{number(of.low)}, {number(of.high)}'}]"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def measure(metric: str, condition: str) -> str:
    return metric if condition == "default" else f"{metric} under {condition}"


def tally(pairing: Pairing) -> tuple[int, int, int]:
    """The seeds on which the variant is better, worse and tied."""
    signs = np.sign(pairing.advantages)
    return int((signs > 0).sum()), int((signs < 0).sum()), int((signs == 0).sum())


def outcome(finding: Finding) -> str:
    """A word or two for a table."""
    if finding.significant is None:
        return "incomplete"
    if not finding.significant:
        return "not significant"
    return "better" if finding.better == finding.pairing.variant.variant.name else "worse"


def verdict(finding: Finding) -> str:
    pairing = finding.pairing
    variant, baseline = pairing.variant.variant.name, pairing.baseline.variant.name
    subject = measure(pairing.variant.metric, pairing.variant.condition)
    if not pairing.complete:
        arms = [arm for arm in (pairing.variant, pairing.baseline) if arm.absent]
        gaps = "; ".join(f"{arm.variant.name} has scores for {arm.seeds_in_a_sentence}" for arm in arms)
        return f"{variant} against {baseline} in {subject} is incomplete: {gaps}."

    wins, losses, ties = tally(pairing)
    evidence = f"{wins} better, {losses} worse, {ties} tied; " if wins or losses else ""
    evidence += f"Holm p = {p_value(finding.p_holm)}"
    evidence += f"; {counted(pairing.diverged, 'run')} diverged" if pairing.diverged else ""
    if finding.significant:
        leading, trailing = (wins, losses) if finding.better == variant else (losses, wins)
        if leading > trailing + ties:
            extent = "on most seeds"
        else:
            extent = "on most seeds where they differ" if leading > trailing else "where they differ most"
        sentence = f"{variant} is {outcome(finding)} than {baseline} in {subject} {extent} ({evidence})."
    elif not wins and not losses:
        sentence = f"{variant} tied with {baseline} in {subject} on every seed ({evidence})."
    else:
        sentence = f"{variant} and {baseline} show no significant difference in {subject} ({evidence})."
    return " ".join(filter(None, [sentence, _too_few_seeds(finding), _disagreement(finding)]))


def joint_verdict(found: list[Finding]) -> str:
    """All of one variant's comparisons with its baseline. Conditions are named where they disagree."""
    tested = Counter(finding.pairing.variant.metric for finding in found)
    grouped: dict[str, dict[str, list[str]]] = {name: {} for name in _JOINT_WORDS}
    for finding in found:
        arm = finding.pairing.variant
        grouped[outcome(finding)].setdefault(arm.metric, []).append(arm.condition)
    split = sum(map(len, grouped.values())) > len(tested)
    clauses = []
    for name, metrics in grouped.items():
        subjects = [
            f"{metric} ({'all' if len(conditions) == tested[metric] else ', '.join(conditions)})"
            for metric, conditions in metrics.items()
        ]
        clauses += (
            [f"{_JOINT_WORDS[name]} in {', '.join(subjects if split else metrics)}"] if subjects else []
        )
    pairing = found[0].pairing
    clauses += [f"{counted(pairing.diverged, 'run')} diverged"] if pairing.diverged else []
    return f"{pairing.variant.variant.name} against {pairing.baseline.variant.name}: {'; '.join(clauses)}."


def needs_words(finding: Finding) -> bool:
    """Whether "better on most seeds", or "worse", would mislead without the whole verdict."""
    if not finding.significant:
        return False
    wins, losses, ties = tally(finding.pairing)
    leading = wins if outcome(finding) == "better" else losses
    return 2 * leading <= wins + losses + ties or _disagreement(finding) is not None


def _too_few_seeds(finding: Finding) -> str | None:
    if len(finding.pairing.seeds) >= finding.family.seeds_needed or finding.significant:
        return None
    return f"Significance in this family takes at least {finding.family.seeds_needed} seeds."


def _disagreement(finding: Finding) -> str | None:
    """The test looks at ranks and the interval at the mean, so a few extreme seeds can part them."""
    difference = finding.difference
    if difference is None or difference.low is None or difference.high is None:
        return None
    excludes_zero = difference.low > 0 or difference.high < 0
    mean = f"the mean difference, {estimate(difference)},"
    if not finding.significant:
        return f"The uncorrected interval of {mean} does exclude zero." if excludes_zero else None
    if (finding.pairing.sign * difference.value > 0) != (outcome(finding) == "better"):
        return f"But {mean} points the other way: look at the seeds."
    return None if excludes_zero else f"But the interval of {mean} includes zero: look at the seeds."


NOT_EQUAL = (
    '"Not significant" does not mean equal. To show that a variant is no worse, give its comparison a margin.'
)
ZERO_WIDTH = "An interval has zero width when all seeds agree. A rarer outcome may still exist."
NO_WORSE = '"No worse" speaks for outcomes like those of these seeds. A rare failure may not be among them.'
