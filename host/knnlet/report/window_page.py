"""Render the report of a window model as a self-contained HTML page."""

import numpy as np

from knnlet.report import window_data, window_plots
from knnlet.report.page import Plot, render_template
from knnlet.report.plots import render_svg
from knnlet.report.window_data import Excerpt
from knnlet.tables import Table
from knnlet.training.windows.builder import WindowBuild, WindowEvaluation


def render_window_page(
    build: WindowBuild, result: WindowEvaluation, title: str, notes: list[str], is_blocked: bool
) -> str:
    """Return the HTML. `is_blocked` means that `result` tests blocks of the training recordings."""
    model, window = build.model, build.windows.window
    class_names = build.windows.dataset.labels.names
    examples = window_data.select_examples(build)
    limits = np.quantile(np.concatenate(examples), [0, 1], axis=(0, 1))

    def render_timeline(excerpts: list[Excerpt]) -> Plot | None:
        if not excerpts:
            return None
        return Plot(
            render_svg(window_plots.plot_timeline, result, excerpts, list(model.labels)),
            "; ".join(_describe_excerpt(result.windows.table, excerpt) for excerpt in excerpts),
        )

    return render_template(
        "window_page.html",
        class_names,
        title=title,
        notes=notes,
        is_blocked=is_blocked,
        model=model,
        table=build.windows.table,
        result=result,
        idle_label=None if window.idle_class is None else class_names[window.idle_class],
        channel_ranges=list(zip(window.channel_names, *limits, strict=True)),
        class_plots={
            name: render_svg(window_plots.plot_examples, examples[index], limits, window, index)
            for index, name in enumerate(class_names)
            if len(examples[index])
        },
        typical_timeline=render_timeline(window_data.select_typical_excerpts(result)),
        error_timeline=render_timeline(window_data.select_error_excerpts(result)),
        groups=window_data.compute_group_results(result),
    )


def _describe_excerpt(table: Table, excerpt: Excerpt) -> str:
    first, last = table.row_numbers[[excerpt.start, excerpt.stop - 1]] + 1
    text = f"data rows {first:,} to {last:,}"
    if table.groups is None:
        return text
    return f"{table.group_names[table.groups[excerpt.start]]} ({text})"
