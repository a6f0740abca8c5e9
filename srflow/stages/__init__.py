"""The steps of the pipeline, in order. Each turns fields of a tile into another field.

=============  ==================================  =======  ===============================
field          shape                               dtype    written by
=============  ==================================  =======  ===============================
``pixels``     (bands, rows, columns)              input's  the tiler
``image``      (bands, rows, columns)              float    `ToFloat`, then `ColourMerge`
``noisy``      (groups, rows, columns, 5)          float32  `DescribeDamage`
``restored``   (groups, rows, columns, 5)          float32  `StartRestoring` or
                                                            `SmoothSkipped`, `Projection`, then
                                                            `ConstrainCoefficients`
``damage``     (bands, rows, columns)              float    `ExtractDamage`
``luma``       (planes, rows, columns)             float    `ColourSplit`
``gradients``  (planes, rows, columns, 2)          float32  `Gradients`
``activity``   (planes, rows, columns)             float32  `Activity` or `DamageActivity`
``features``   (planes, rows, columns, d)          float32  `Features`
``choices``    (planes, rows, columns, k)          int32    `Selection`
``detail``     (planes, rows, columns, scale**2)   float32  `Projection`, `Regression` or
                                                            `Convolution`
``enlarged``   (bands, new rows, new columns)      float    `Bicubic`
``output``     (bands, new rows, new columns)      input's  `Quantise`
=============  ==================================  =======  ===============================
"""

from srflow.stages.activity import Activity, DamageActivity
from srflow.stages.alpha import FinishAlpha, RevealColour
from srflow.stages.banks import ColourBank, FilterBank
from srflow.stages.base import Stage, Tile, to_blocks, trim
from srflow.stages.coefficients import ConstrainCoefficients
from srflow.stages.colour import LUMA_WEIGHTS, ColourMerge, Colours, ColourSplit, as_colours
from srflow.stages.depth import Quantise, ToFloat
from srflow.stages.features import Convolution, Features, Gradients
from srflow.stages.flats import KeepFlat
from srflow.stages.holes import FillHoles, RestoreHoles
from srflow.stages.projection import Projection, Regression
from srflow.stages.resample import Bicubic, Resample
from srflow.stages.restoration import (
    AddDamage,
    DescribeDamage,
    ExtractDamage,
    SmoothSkipped,
    StartRestoring,
)
from srflow.stages.selection import Selection, Selector

__all__ = [
    "LUMA_WEIGHTS",
    "Activity",
    "AddDamage",
    "Bicubic",
    "ColourBank",
    "ColourMerge",
    "ColourSplit",
    "Colours",
    "ConstrainCoefficients",
    "Convolution",
    "DamageActivity",
    "DescribeDamage",
    "ExtractDamage",
    "Features",
    "FillHoles",
    "FilterBank",
    "FinishAlpha",
    "Gradients",
    "KeepFlat",
    "Projection",
    "Quantise",
    "Regression",
    "Resample",
    "RestoreHoles",
    "RevealColour",
    "Selection",
    "Selector",
    "SmoothSkipped",
    "Stage",
    "StartRestoring",
    "Tile",
    "ToFloat",
    "as_colours",
    "to_blocks",
    "trim",
]
