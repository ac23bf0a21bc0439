"""The verdicts on claims as sections of plain text."""

from octant_cnn.reporting.claims import (
    ClaimGroup,
    ClaimResult,
    Verdict,
    evaluate_group,
)
from octant_cnn.reporting.code_versions import describe_code, has_one_code_version
from octant_cnn.reporting.conditions import describe_caveat, describe_conditions, format_seeds
from octant_cnn.reporting.layout import (
    ABSENT,
    INTERVAL_HEADER,
    Grid,
    Section,
    create_section,
    format_difference,
    format_published,
    format_setting,
)
from octant_cnn.task_specs import TASK_SPECS

_VERDICT_NOTE = (
    "Each claim expects a positive difference, in its table's unit. It is confirmed if the "
    f"{INTERVAL_HEADER} lies above zero, and contradicted if it lies below. The verdict is on the "
    "sign, not the size, and is not corrected for the number of claims. n counts each row's seeds."
)


def build_summary_section(groups: list[ClaimGroup]) -> Section:
    """The count of each verdict on the paper's claims, for each task and setting."""
    rows = []
    for task in TASK_SPECS:
        task_groups = [group for group in groups if group.from_paper and group.task == task]
        for group in task_groups or [evaluate_group(task, from_paper=True, tables=[])]:
            conditions = [ABSENT] * 3
            if runs := group.runs:
                setting = format_setting(describe_conditions(runs))
                conditions = [_summarize_comparability(group), format_seeds(runs), setting]
            counts = map(str, group.count_verdicts().values())
            rows.append([TASK_SPECS[task].title, *counts, *conditions])
    header = ["task", *map(str, Verdict), "comparability", "seeds", "setting"]
    return Section("Verdicts on the paper's claims", "", [Grid(header, rows)], [])


def _summarize_comparability(group: ClaimGroup) -> str:
    summary = describe_caveat(group.runs).partition(":")[0] or "The paper's protocol"
    same_code = all(comparison.difference.same_code for comparison in group.comparisons)
    return summary if same_code else f"{summary}; compares different code"


def build_claims_section(group: ClaimGroup) -> Section:
    runs = group.runs
    conditions = describe_conditions(runs) | {"seeds": format_seeds(runs)}
    header = ["claim", "paper", "ours", INTERVAL_HEADER, "verdict", "n", "table", "metric"]
    shares_code = has_one_code_version(run.record for run in runs)
    code = describe_code([run.record for run in runs])
    if shares_code:
        conditions |= code
    else:
        header += code
    rows = [row[: len(header)] for result in group.results for row in _format_rows(result)]
    subject = "The paper's claims" if group.from_paper else "Our questions, not in the paper"
    title = f"{subject}: {TASK_SPECS[group.task].title}"
    section = create_section(
        title, conditions, [Grid(header, rows)], [_VERDICT_NOTE], describe_caveat(runs)
    )
    counts = ", ".join(f"{count} {verdict}" for verdict, count in group.count_verdicts().items())
    section.summary = f"Of {len(group.results)}: {counts}."
    return section


def _format_rows(result: ClaimResult) -> list[list[str]]:
    """The cells of each line of `result`, ending with its code and commit."""
    paper = format_published(result.paper_difference)
    source = [result.table_name.removeprefix("table"), result.column.label]
    if not result.comparisons:
        return [
            [result.claim.text, paper, ABSENT, ABSENT, Verdict.NOT_RUN, ABSENT, *source, "", ""]
        ]
    return [
        [
            result.get_label(comparison),
            paper,
            *format_difference(comparison.difference, max(2, result.column.digits)),
            comparison.verdict + comparison.difference.qualifiers,
            ", ".join(
                str(len(line.get_values(result.column)))
                for line in (comparison.higher, comparison.lower)
            ),
            *source,
            *describe_code([run.record for run in comparison.runs]).values(),
        ]
        for comparison in result.comparisons
    ]
