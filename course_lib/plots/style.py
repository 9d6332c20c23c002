"""One style for every figure: safe for colour-blind readers, and legible on a phone."""

import matplotlib.pyplot as plt

# M. Petroff's ten colours ("Accessible Color Sequences for Data Visualization", 2021).
COLORS = (
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#94a4a2",
    "#832db6",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
)
BLUE, ORANGE, RED, GRAY, PURPLE = COLORS[:5]
INK = "#1f2937"
RULE = "#c9cfd8"
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "<", ">", "p")

# Figures are drawn at twice the size at which they are shown, for sharp screens.
DOTS_PER_INCH = 100
PIXEL_RATIO = 2


def use_style() -> None:
    """Draw all later figures in the book's style.

    The background is opaque white, so a figure reads the same on a light or a dark page.
    """
    if "inline" in plt.get_backend():
        from matplotlib_inline.backend_inline import set_matplotlib_formats

        plt.close(plt.figure())  # the first figure resets the format, so get it over with
        set_matplotlib_formats("retina")
    plt.rc("figure", figsize=(6.4, 3.8), dpi=DOTS_PER_INCH, facecolor="white", titlesize=12)
    plt.rc("figure.constrained_layout", use=True)
    plt.rc("font", size=11)
    plt.rc("text", color=INK)
    plt.rc("axes", facecolor="white", edgecolor="#8b95a3", labelcolor=INK, titlesize=11.5)
    plt.rc("axes", prop_cycle=plt.cycler(color=COLORS), axisbelow=True)
    plt.rc("axes.spines", top=False, right=False)
    plt.rc("xtick", color="#8b95a3", labelcolor=INK, labelsize=10)
    plt.rc("ytick", color="#8b95a3", labelcolor=INK, labelsize=10)
    plt.rc("grid", color="#e5e8ec")
    plt.rc("lines", linewidth=2, markersize=5)
    plt.rc("legend", frameon=False, fontsize=10)
    plt.rc("image", cmap="viridis")
