"""Render the report as a self-contained HTML page."""

from dataclasses import dataclass

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from knnlet.messages import format_count
from knnlet.report import palette, plots
from knnlet.report.projections import select_projections
from knnlet.report.report_data import ReportData

SIGNATURE = b": knnlet report</title>"


@dataclass(frozen=True)
class Plot:
    svg: str  # its text is already escaped by matplotlib
    caption: str


def render_page(
    report: ReportData, title: str, table_notes: list[str], show_diagonal: bool = False
) -> str:
    """Return the HTML of `report`. `show_diagonal` draws y = x if there are two features."""
    dataset, projections = report.dataset, select_projections(report.train_set, report.model)
    return render_template(
        "page.html",
        dataset.labels.names,
        title=title,
        table_notes=table_notes,
        report=report,
        is_test=np.isin(dataset.row_numbers, report.test_set.row_numbers),
        class_sizes=np.bincount(dataset.labels.class_indices).tolist(),
        max_points=plots.MAX_POINTS,
        class_plots=[
            Plot(
                plots.render_svg(plots.plot_classes, report, projection, show_diagonal),
                projection.caption,
            )
            for projection in projections
        ],
        split_plot=plots.render_svg(plots.plot_split, report, projections[0]),
        cases_plot=plots.render_svg(plots.plot_explained_rows, report, projections[0]),
        k_plot=plots.render_svg(plots.plot_k_curve, report),
        size_plot=report.budget_sweep and plots.render_svg(plots.plot_budget_sweep, report),
    )


def render_template(template_name: str, class_names: tuple[str, ...], **values: object) -> str:
    """Render a page with `values`, and with the filters and class markers that all pages use."""
    environment = Environment(
        loader=PackageLoader("knnlet.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        format_percent="{:.1%}".format, format_integer="{:,}".format, format_count=format_count
    )
    environment.globals.update(
        get_color=palette.get_color, format_marker_points=palette.format_marker_points
    )
    class_indices = {name: index for index, name in enumerate(class_names)}
    return environment.get_template(template_name).render(
        class_names=class_names, class_indices=class_indices, **values
    )
