"""Render the report of a regression model as a self-contained HTML page."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from knnlet.report.page import Plot, render_template
from knnlet.report.palette import get_color
from knnlet.report.plots import FOREGROUND, MAX_POINTS, render_svg
from knnlet.training.regression.builder import RegressionBuild
from knnlet.training.regression.dataset import RegressionSet
from knnlet.training.regression.evaluation import RegressionEvaluation

_MAX_LABEL_LENGTH = 44
_CURVE_POINT_COUNT = 400
_WORST_ROW_COUNT = 5


def render_regression_page(
    data: RegressionSet,
    build: RegressionBuild,
    evaluation: RegressionEvaluation,
    title: str,
    notes: list[str],
) -> str:
    """Return the HTML, with a section per target."""
    shown = np.random.default_rng(0).permutation(len(evaluation.y_true))[:MAX_POINTS]
    targets = []
    for index, name in enumerate(data.target_names):
        y_true, y_pred = evaluation.y_true[:, index], evaluation.y_pred[:, index]
        points = y_true[shown], y_pred[shown], name
        plots = [
            Plot(render_svg(_plot_predictions, *points), "A correct prediction lies on the line."),
            Plot(
                render_svg(_plot_residuals, *points),
                "A residual is the true value minus the prediction. A curve or a slope here is a "
                "systematic error; more rows in that range, or --tune, can remove it.",
            ),
        ]
        if build.model.n_features == 1:
            svg = render_svg(_plot_curve, data, build, index)
            plots.append(Plot(svg, "The training rows, and the exported model's predictions."))
        worst = np.argsort(-np.abs(y_true - y_pred), kind="stable")[:_WORST_ROW_COUNT]
        targets.append(
            {
                "name": name,
                "plots": plots,
                "mae": evaluation.mae[index],
                "rmse": evaluation.rmse[index],
                "r2": None if np.isnan(evaluation.r2[index]) else evaluation.r2[index],
                "worst_rows": zip(
                    evaluation.row_numbers[worst], y_true[worst], y_pred[worst], strict=True
                ),
            }
        )
    return render_template(
        "regression_page.html",
        (),
        title=title,
        notes=notes,
        row_count=len(data.y),
        model=build.model,
        storage=build.storage,
        evaluation=evaluation,
        shown_count=len(shown),
        targets=targets,
    )


def _draw_points(axes: Axes, x: NDArray, y: NDArray, x_label: str, y_label: str) -> None:
    axes.plot(x, y, "o", color=get_color(0), markersize=4, markeredgewidth=0, alpha=0.6)
    for set_label, text in (axes.set_xlabel, x_label), (axes.set_ylabel, y_label):
        set_label(textwrap.fill(text, _MAX_LABEL_LENGTH, max_lines=2, placeholder="…"))
    axes.locator_params(nbins=5)


def _plot_predictions(axes: Axes, y_true: NDArray, y_pred: NDArray, name: str) -> None:
    _draw_points(axes, y_true, y_pred, f"True {name}", f"Predicted {name}")
    limits = min(y_true.min(), y_pred.min()), max(y_true.max(), y_pred.max())
    axes.plot(limits, limits, color=FOREGROUND, linestyle="--", lw=1)


def _plot_residuals(axes: Axes, y_true: NDArray, y_pred: NDArray, name: str) -> None:
    _draw_points(axes, y_pred, y_true - y_pred, f"Predicted {name}", "Residual")
    axes.axhline(0, color=FOREGROUND, linestyle="--", lw=1)


def _plot_curve(axes: Axes, data: RegressionSet, build: RegressionBuild, index: int) -> None:
    model, x = build.model, data.X[:, 0]
    shown = np.random.default_rng(0).permutation(len(x))[:MAX_POINTS]
    labels = model.feature_names[0], data.target_names[index]
    _draw_points(axes, x[shown], data.y[shown, index], *labels)
    grid = np.linspace(np.nanmin(x), np.nanmax(x), _CURVE_POINT_COUNT)
    predictions = model.predict(grid[:, None]).reshape(len(grid), -1)
    axes.plot(grid, predictions[:, index], color=get_color(1), lw=1.5)
