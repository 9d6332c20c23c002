"""Contrastive learning: place points so that two views of one thing pick each other.

Nobody labels the data. Instead, random *augmentations* make two views of each example, and
InfoNCE asks each view to pick out its partner from a crowd (`info_nce`, `nt_xent`).

Each view picking one other makes a random graph. InfoNCE is the cross-entropy between the graphs
that the augmentations draw and those that the embedding draws (`graph_cross_entropy`), and that
splits into a Laplacian trace and a repulsion (`trace_and_repulsion`). Its minimisers are not
eigenvectors in general, but those of `spectral_contrastive_loss` are.

SimCLR minimises NT-Xent over the weights of a network (`train_simclr`). The network and its
back-propagation are written out in ``layers``, ``convolution`` and ``networks``, with no framework.
"""

from course_lib.contrastive.augmentations import augment_images, augment_rows
from course_lib.contrastive.graphs import (
    all_graphs,
    gaussian_kernel,
    graph_cross_entropy,
    graph_entropy,
    graph_log_probability,
    pick_probabilities,
    sample_graphs,
    trace_and_repulsion,
)
from course_lib.contrastive.losses import anchor_info_nce, info_nce, log_softmax, nt_xent
from course_lib.contrastive.networks import Network, conv_encoder, mlp_encoder, projection_head
from course_lib.contrastive.spectral import (
    spectral_contrastive_loss,
    spectral_contrastive_minimizer,
)
from course_lib.contrastive.training import train_simclr

__all__ = [
    "Network",
    "all_graphs",
    "anchor_info_nce",
    "augment_images",
    "augment_rows",
    "conv_encoder",
    "gaussian_kernel",
    "graph_cross_entropy",
    "graph_entropy",
    "graph_log_probability",
    "info_nce",
    "log_softmax",
    "mlp_encoder",
    "nt_xent",
    "pick_probabilities",
    "projection_head",
    "sample_graphs",
    "spectral_contrastive_loss",
    "spectral_contrastive_minimizer",
    "trace_and_repulsion",
    "train_simclr",
]
