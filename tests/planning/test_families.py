import pytest
from scipy.stats import wilcoxon

from fuzzy_rllib.sweep.power import seeds_needed

SWEEP = """
    evaluation:
      conditions: {short: {max_episode_steps: 50}, long: }
    variants:
      neural: {policy: mlp}
      fuzzy: {grid: {policy.rules: [2, 4]}}
    """


def rows(family):
    return [(row.variant, row.baseline, row.metric, row.condition) for row in family.comparisons]


def test_by_default_all_meet_the_first_variant_and_a_learned_fuzzy_one_wins(plan_of):
    plan = plan_of(SWEEP)
    assert [rows(family) for family in plan.families] == [
        [
            (f"fuzzy/rules={n}", "neural", "return", condition)
            for n in (2, 4)
            for condition in ("short", "long")
        ]
    ]
    assert plan.select.model_dump() == {
        "metric": "return",
        "condition": "short",
        "variants": ["fuzzy/rules=2", "fuzzy/rules=4"],
    }
    assert plan_of(SWEEP + "compare: []").families == []
    assert plan_of("policy: mlp").select.variants == ["default"]


def test_each_entry_is_a_family_with_a_name_of_its_own(plan_of):
    first, second = plan_of(
        SWEEP
        + """compare:
      - {baseline: fuzzy/rules=4, variants: fuzzy, conditions: long, margin: 5, threshold: 475}
      - {baseline: fuzzy/rules=4, variants: [neural, neural], conditions: [short], metric: [return, length]}
    """
    ).families
    assert (first.name, second.name) == ("against fuzzy/rules=4", "against fuzzy/rules=4 (2)")
    assert (first.margin, first.threshold) == (5, 475)
    assert rows(first) == [("fuzzy/rules=2", "fuzzy/rules=4", "return", "long")]
    assert rows(second) == [("neural", "fuzzy/rules=4", metric, "short") for metric in ("return", "length")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "compare: [{baseline: nueral}]",
            "Did you mean `neural`?\nKnown: neural, fuzzy/rules=2, fuzzy/rules=4",
        ),
        ("compare: [{baseline: fuzzy}]", "is a grid"),
        ("compare: [{baseline: neural, variants: neural}]", "no other variant"),
        ("compare: [{baseline: neural, metric: score}]", "`score`.\nKnown: return, length"),
        ("compare: [{baseline: neural, conditions: [shrt]}]", "Did you mean `short`"),
        ("compare: [{baseline: neural, metric: [return, length], margin: 1}]", "one `metric`"),
        ("compare: [{metric: return}]", "`compare[0].baseline` is missing"),
        ("compare: {baseline: neural, metrics: return}", "Did you mean `metric`"),
        ("compare: [{name: a, baseline: neural}, {name: a, baseline: neural}]", "`a` is given twice"),
        ("select: {metric: score}", "unknown metric `score`"),
        ("select: {condition: calm}", "unknown condition `calm`"),
        ("select: {variants: [crisp]}", "unknown variant `crisp`"),
    ],
)
def test_a_question_that_cannot_be_answered_is_refused(refusal, text, expected):
    message = refusal(SWEEP + text)
    assert message.startswith("sweep.yaml, line 6: ")
    assert expected in message


@pytest.mark.parametrize("comparisons", [1, 2, 3, 6, 7, 25, 26])
def test_the_seeds_needed_are_the_fewest_at_which_a_perfect_result_is_significant(comparisons):
    def best_holm_p(seeds):
        return comparisons * wilcoxon(range(1, seeds + 1), method="exact").pvalue

    needed = seeds_needed(comparisons)
    assert best_holm_p(needed) <= 0.05 < best_holm_p(needed - 1)


def test_too_few_seeds_are_warned_of(plan_of):
    (warning,) = plan_of(SWEEP + "seeds: 7").warnings
    assert "0.0625" in warning
    assert "needs 8 seeds" in warning
    assert plan_of(SWEEP + "seeds: 8").warnings == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("{}", "same settings"),
        ("{policy.rules: 1, seeds: 7}", "only the seeds"),
        ("{env.kwargs.max_episode_steps: 50}", "not tested on the same episodes"),
    ],
)
def test_a_comparison_that_would_mislead_is_warned_of(plan_of, change, expected):
    (warning,) = plan_of(f"variants: {{a: , b: {change}}}").warnings
    assert expected in warning


def test_variants_without_a_common_seed_cannot_be_compared(refusal):
    assert "shares no seed" in refusal("variants: {a: , b: {seeds: [50]}}")
