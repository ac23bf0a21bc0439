"""Verdicts on the claims declared in `experiments/published`, computed from the tables."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum
from itertools import product
from typing import NamedTuple

from octant_cnn.reporting.collect import Run
from octant_cnn.reporting.estimates import Difference
from octant_cnn.reporting.published import TABLE_NAMES, Claim, Column, load_published_table
from octant_cnn.reporting.series import group_by
from octant_cnn.reporting.tables import Line, Table, build_empty_table
from octant_cnn.task_specs import TaskName


class Verdict(StrEnum):
    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    UNDECIDED = "undecided"
    NOT_RUN = "not run"


class Comparison(NamedTuple):
    """The line that a claim expects to be higher, minus the one that it expects to be lower."""

    higher: Line
    lower: Line
    difference: Difference

    @property
    def verdict(self) -> Verdict:
        verdicts = {1: Verdict.CONFIRMED, -1: Verdict.CONTRADICTED, 0: Verdict.UNDECIDED}
        return verdicts[self.difference.sign]

    @property
    def runs(self) -> list[Run]:
        return self.higher.series.runs + self.lower.series.runs


@dataclass(frozen=True)
class ClaimResult:
    claim: Claim
    table_name: str
    column: Column
    paper_difference: Decimal | None
    comparisons: list[Comparison]  # several if a row has several series

    @property
    def verdict(self) -> Verdict:
        """The verdict common to all comparisons. The claim is undecided if they disagree."""
        verdicts = {comparison.verdict for comparison in self.comparisons} or {Verdict.NOT_RUN}
        return verdicts.pop() if len(verdicts) == 1 else Verdict.UNDECIDED

    def get_label(self, comparison: Comparison) -> str:
        """The claim's text, with the series that are compared if a row has several."""
        variants = dict.fromkeys(
            filter(None, (comparison.higher.variant, comparison.lower.variant))
        )
        return ", ".join(filter(None, (self.claim.text, " against ".join(variants))))


@dataclass(frozen=True)
class ClaimGroup:
    """The results for one task in one `Setting`."""

    task: TaskName
    from_paper: bool  # False for this project's own questions
    results: list[ClaimResult]

    @property
    def comparisons(self) -> list[Comparison]:
        return [comparison for result in self.results for comparison in result.comparisons]

    @property
    def runs(self) -> list[Run]:
        return list(
            dict.fromkeys(run for comparison in self.comparisons for run in comparison.runs)
        )

    def count_verdicts(self) -> dict[Verdict, int]:
        verdicts = [result.verdict for result in self.results]
        return {verdict: verdicts.count(verdict) for verdict in Verdict}


def evaluate_claims(tables: list[Table], table_names: list[str] = TABLE_NAMES) -> list[ClaimGroup]:
    """The claims of `table_names`, once for each task and setting that can test one of them."""
    candidates = [table for table in tables if table.name in table_names and table.setting]
    by_setting = group_by(candidates, lambda t: (load_published_table(t.name).task, t.setting))
    groups = [
        evaluate_group(task, from_paper, members, table_names)
        for (task, _), members in by_setting.items()
        for from_paper in (True, False)
    ]
    return [group for group in groups if group.runs]


def evaluate_group(
    task: TaskName, from_paper: bool, tables: list[Table], table_names: list[str] = TABLE_NAMES
) -> ClaimGroup:
    """The claims about `task`, from `tables` of one setting. An absent table counts as not run."""
    tables_by_name = {table.name: table for table in tables}
    results = []
    for name in table_names:
        paper = load_published_table(name)
        if paper.task == task:
            table = tables_by_name.get(name) or build_empty_table(name)
            claims = paper.claims if from_paper else paper.questions
            results += [_evaluate_claim(claim, table) for claim in claims]
    return ClaimGroup(task, from_paper, results)


def _evaluate_claim(claim: Claim, table: Table) -> ClaimResult:
    column = table.compared
    if claim.column:
        (column,) = (column for column in table.columns if column.label == claim.column)
    higher_lines, lower_lines = table.rows[claim.higher], table.rows[claim.lower]
    comparisons = [
        Comparison(higher, lower, difference)
        for higher, lower in product(higher_lines, lower_lines)
        if (difference := higher.compare_with(lower, column))
    ]
    same_code = [comparison for comparison in comparisons if comparison.difference.same_code]
    paper_difference = higher_lines[0].compare_published(lower_lines[0], column)
    return ClaimResult(claim, table.name, column, paper_difference, same_code or comparisons)
