"""The constants of the image damage model. `python -m experiments.repair_ablation` varies them."""

from typing import NamedTuple


class Settings(NamedTuple):
    """Every tuned number. Log odds are natural, and a surprise is a negative log-likelihood."""

    # The predictor. A ridge is a share of an image's mean squared distance from the mean image.
    first_ridge: float = 3.0
    """Stiff, so that damage which the median did not expose is found before it can be learned."""
    ridge: float = 0.5
    """Looser fills hardly better, and explains away more of an occluder."""

    # A clean pixel.
    degrees: float = 4.0
    """Of Student's t: prediction errors have far heavier tails than sensor noise."""
    scale_floor: float = 1.0
    """No pixel's noise scale is under this multiple of the scale where the scene has detail.
    Otherwise a plain background makes every outline that moves over it look like damage."""
    tone_floor: float = 0.15
    """The least scale of a broad window's mean residual, as a share of the noise scale. Averaging
    leaves so little of a still scene's noise that any flicker would count."""
    seam_floor: float = 0.15
    """The least scale of a jump between neighbours, as a share of the noise scale."""
    seam_weight: float = 0.5
    """A jump is shared by two pixels, and their residuals have counted part of it already."""

    # A damaged pixel.
    palette_prior: float = 0.05
    """Weight per pixel spread evenly under the histogram, so that a few pixels cannot set it."""
    palette_seams: float = 20.0
    """A pixel's extra weight in the histogram per unit of seam. Honest surprises are soft-edged."""
    finest_scale: float = 1 / 512
    """Damage is taken to span at most the inverse of this in noise scales. Spread over a 16-bit
    range, its density would be too thin to explain a faint cosmic ray."""

    # The prior on the mask.
    bias: float = -0.5
    """Log odds of damage for a pixel with half of its neighbours damaged."""
    coupling: float = 5.0
    """Log odds gained with all neighbours damaged, and lost with none."""
    region_weight: float = 2.5
    """The most coupling gained where a whole region is surprising, and lost where it is not."""

    # The decision.
    gross_surprise: tuple[float, float] = (10.0, 0.6)
    """A mean surprise that a typical clean image stays under in a window of one pixel (15 noise
    scales), and the factor by which that falls with each larger window."""
    gross_seam: tuple[float, float] = (30.0, 0.3)
    """The same for seams."""
    gross_grain: float = 5.0
    """The same for the whole image's grain and speckle. Sensor noise alone gives 1.3 and 2."""
    gross_tone: float = 60.0
    """The same for its tone."""
    cutoff_range: tuple[float, float] = (0.125, 2.2)
    """The least and greatest cutoff, as multiples of those levels."""
    busy_cutoff: float = 0.7
    """The greatest instead, where the set has no clean images: its mildest are damaged too."""
    usual_spread: float = 0.3
    """The s.d. of a log statistic over clean images, until the set shows its own."""
    trim: float = 2.75
    """Images further out, in s.d., do not count as clean. More lets faint damage hide itself."""
    tail: tuple[float, float] = (0.4, 0.74)
    """The cutoff is a + b ln(1 / false_alarms) s.d. out: the tail is exponential, not normal."""
    restart_margin: float = 0.1
    """The energy per pixel that a second search must save. A larger mask always saves a little."""
    unlike_share: float = 0.5
    """An image that differs in more than this is learned whole: it may show another light."""
    lost_share: float = 2 / 3
    """With more of it damaged, an image would be invented rather than repaired."""


DEFAULTS = Settings()
