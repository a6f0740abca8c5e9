"""The tables of `papers.py`, in Markdown, with the published figures beside ours."""

from collections.abc import Iterable, Sequence
from functools import partial

from papers_runs import Lab, Run, Subject
from srflow_forest import first_trees

TEST_SETS = {"set5": "Set5", "set14": "Set14", "bsd100": "BSD100"}

#: Table 1 of the JOR paper: each test set at x3 and x4.
TABLE_1 = {
    "bicubic": (30.39, 28.42, 27.54, 26.00, 27.15, 25.92),
    "zeyde": (31.90, 29.69, 28.67, 26.88, 27.87, 26.51),
    "gr": (31.41, 29.34, 28.31, 26.60, 27.70, 26.37),
    "anr": (31.92, 29.69, 28.65, 26.85, 27.89, 26.51),
    "ne-ls": (31.78, 29.55, 28.59, 26.81, 27.83, 26.45),
    "ne-nnls": (31.60, 29.47, 28.44, 26.72, 27.73, 26.41),
    "ne-lle": (31.84, 29.61, 28.60, 26.81, 27.85, 26.47),
    "SRCNN": (32.39, 30.09, 29.00, 27.20, 28.10, 26.66),
    "jor-knn": (32.55, 30.19, 29.09, 27.26, 28.17, 26.74),
}

#: In the same columns: A+ as the EDSR paper lists it, and RFL as the DRRN paper does.
A_PLUS = (32.58, 30.28, 29.13, 27.32, 28.29, 26.82)
RFL = (32.43, 30.14)

FORESTS = {"RFL-15": "paper", "RFL+": "rfl+", "ARFL+": "arfl+"}
SHIPPED = (
    "jor-knn",
    "forest",
    "aplus",
    "anr",
    "gr",
    "zeyde",
    "ne-ls",
    "ne-nnls",
    "ne-lle",
    "ne-rr",
)


def table_1(lab: Lab) -> str:
    """Return Table 1, and A+ below it."""

    def subjects(method: str) -> list[Subject]:
        if method == "bicubic":
            return [lab.shipped(method, scale) for scale in (3, 4)]
        if method in ("jor-knn", "aplus"):
            return [lab.trained(Run(method, scale)) for scale in (3, 4)]
        return [lab.relabelled(Run("zeyde", scale), method) for scale in (3, 4)]

    rows = [
        [method, *(f"({value:.2f})" for value in published)]
        if method == "SRCNN"
        else [f"`{method}`", *_scores(lab, subjects(method), TEST_SETS, published)]
        for method, published in (TABLE_1 | {"aplus": A_PLUS}).items()
    ]
    return _markdown(["Method", *_columns(TEST_SETS, (3, 4))], rows)


def forest_variants(lab: Lab, scale: int) -> dict[str, Subject]:
    """Return the forests that the paper names."""
    rfl = Run("forest", scale)
    thinned = {
        f"RFL-{n}": lab.trained(rfl, f"first{n}", partial(first_trees, count=n)) for n in (1, 5)
    }
    return thinned | {name: lab.trained(Run("forest", scale, p)) for name, p in FORESTS.items()}


def forests(lab: Lab) -> str:
    """Return the scores of the forest paper's variants."""
    at_3, at_4, sets = forest_variants(lab, 3), forest_variants(lab, 4), ["set5", "set14"]
    rows = [
        [name, *_scores(lab, [at_3[name], at_4[name]], sets, RFL if name == "RFL-15" else ())]
        for name in at_3
    ]
    return _markdown(["Forest", *_columns(sets, (3, 4))], rows)


def shipped(lab: Lab) -> str:
    """Return the scores of the shipped models."""
    scales, sets = (2, 3, 4), ["set5", "set14"]
    rows = [
        [f"`{method}`", *_scores(lab, [lab.shipped(method, scale) for scale in scales], sets)]
        for method in SHIPPED
    ]
    return _markdown(["Method", *_columns(sets, scales)], rows)


def costs(lab: Lab) -> str:
    """Return what training the paper presets takes."""
    presets = [(method, "paper") for method in ("jor-knn", "zeyde", "aplus")]
    rows = []
    for method, preset in presets + [("forest", preset) for preset in FORESTS.values()]:
        both = [lab.cost(Run(method, scale, preset)) for scale in (3, 4)]
        formats = [
            ("wall", 1, ".0f"),
            ("cpu", 1, ".0f"),
            ("memory", 1e9, ".1f"),
            ("file", 1e6, ".1f"),
        ]
        cells = [" / ".join(f"{c[key] / unit:{spec}}" for c in both) for key, unit, spec in formats]
        rows.append([f"`{method}`", f"`{preset}`", *cells])
    return _markdown(["Method", "Preset", "Wall s", "CPU s", "Peak GB", "File MB"], rows)


def _scores(
    lab: Lab, subjects: Sequence[Subject], sets: Iterable[str], published: Sequence[float] = ()
) -> list[str]:
    # Subject by subject, so that each model is loaded once.
    by_subject = [[lab.psnr(subject, name) for name in sets] for subject in subjects]
    cells = [f"{value:.2f}" for by_set in zip(*by_subject, strict=True) for value in by_set]
    for place, value in enumerate(published):
        cells[place] += f" ({value:.2f})"
    return cells


def _columns(sets: Iterable[str], scales: Sequence[int]) -> list[str]:
    return [f"{TEST_SETS[name]} x{scale}" for name in sets for scale in scales]


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
