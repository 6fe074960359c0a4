"""What the report shows after its verdict, in order."""

from collections.abc import Iterator

from fuzzy_rllib.answers.overview import FamilyOverview, Overview, score_table, score_title
from fuzzy_rllib.answers.results import flatten, result_rows
from fuzzy_rllib.answers.tables import table_of
from fuzzy_rllib.report import scores, style
from fuzzy_rllib.report.curves import learning_curves
from fuzzy_rllib.report.searches import searches
from fuzzy_rllib.report.studies import Exhibit, Study


def sections(overview: Overview) -> dict[str, Iterator[Exhibit]]:
    """Each heading with its exhibits, which are drawn as they are asked for."""
    study = Study(overview.sweep, overview.winner)
    return {
        "Learning curves": learning_curves(study),
        "Seeds": _seeds(study, overview),
        "Differences": _differences([each for each in overview.families if not each.family.ablation]),
        "Size": _size(study, overview),
        "Ablations": _differences([each for each in overview.families if each.family.ablation]),
        "Search": searches(overview.sweep),
        "Analyses": study.exhibits(),
    }


def _seeds(study: Study, overview: Overview) -> Iterator[Exhibit]:
    caption = (
        "A dot is one seed's mean over the test scenarios, and a cross is a seed that diverged. The diamond"
        " is the mean, with its 95% Student-t interval. IQM is the mean of the middle half of the seeds, with"
        " a bootstrap interval."
    )
    for metric, arms in overview.standings.items():
        figure = scores.seed_figure(study, arms) if any(arm.scores for arm in arms) else None
        note = caption + style.omission_note(len(study.colours))
        yield Exhibit(f"scores-{metric}", score_title(arms), note, figure, score_table(arms))
        caption = ""
    runs = table_of(map(flatten, result_rows(overview.sweep)))
    runs["seed"] = list(map(str, runs["seed"]))
    yield Exhibit("runs", "Every run", table=runs)


def _differences(families: list[FamilyOverview]) -> Iterator[Exhibit]:
    caption = (
        "Variant minus baseline, seed by seed, and the mean with its uncorrected 95% interval. Green is"
        " better and orange worse, by the paired Wilcoxon test after Holm's correction; grey is not"
        " significant. P(improvement) is the chance that a random seed of the variant beats a random seed of"
        " the baseline."
    )
    for each in families:
        name = each.family.name
        figure = (
            scores.forest_figure(each.findings) if any(one.pairing.seeds for one in each.findings) else None
        )
        note = caption + (" The dashed line is the margin." if each.family.margin else "")
        note += style.omission_note(len({one.variant for one in each.family.comparisons}))
        yield Exhibit(f"compare-{name}", name, note, figure, each.comparison_table())
        for kind, title, table in each.further_tables():
            yield Exhibit(f"{kind}-{name}", title, table=table)
        caption = ""


def _size(study: Study, overview: Overview) -> Iterator[Exhibit]:
    metric = overview.sweep.plan.select.metric
    if figure := scores.size_figure(study, overview.standings[metric]):
        caption = "Means over seeds with 95% intervals. A dashed line is a variant without rules."
        gaps = dict.fromkeys(arm.variant.name + arm.gaps for arm in overview.standings[metric] if arm.gaps)
        caption += f" Not every seed finished: {', '.join(gaps)}." if gaps else ""
        yield Exhibit("size", f"Test {metric} against the number of rules", caption, figure)
