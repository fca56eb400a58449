"""`downslope evaluate`"""

from downslope.cli import table_options as shared
from downslope.cli.frame import claim, compile_notice, notice, show, show_json
from downslope.file_kinds import REPORT
from downslope.files import Output


def evaluate(
    model: shared.Model,
    data: shared.Data,
    json: shared.Json = False,
    report: shared.Report = None,
    weight: shared.Weight = None,
    separator: shared.Separator = None,
    no_header: shared.NoHeader = False,
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    decimal: shared.DecimalMark = None,
    dates: shared.Dates = None,
    missing: shared.Missing = None,
) -> None:
    """Score a model on a table that has the target."""
    from downslope.tables.fit.evaluation import evaluate_table
    from downslope.tables.reading.files import open_table
    from downslope.tables.reading.table import counted

    claim([Output(report, REPORT)] if report else [], [model, data])
    fitted = shared.load_table_model(model)
    options = shared.read_options(separator, no_header, encoding, sheet, decimal, dates, missing)
    options = shared.knowing_labels(options, fitted)
    with open_table(data, fitted.features, options) as table:
        evaluation, notices = evaluate_table(fitted, table, weight)
    for text in notices:
        notice(text)
    tested_on = f"{counted(len(evaluation.y), 'row')} of {table.name}"
    with compile_notice():
        scores = {"metrics": evaluation.metrics, "baseline": evaluation.baseline}
        if report:
            from downslope.tables.report.page import write_report

            write_report(report, evaluation, tested_on, notices)
    if json:
        show_json({"task": fitted.schema.task, "rows": len(evaluation.y), **scores, "notices": notices})
    else:
        show(f"Tested on {tested_on}:")
        shared.show_evaluation(evaluation)
