"""The steps of the pipeline, in order. Each turns fields of a tile into another field.

=============  ==================================  =======  ===============================
field          shape                               dtype    written by
=============  ==================================  =======  ===============================
``pixels``     (bands, rows, columns)              input's  the tiler
``image``      (bands, rows, columns)              float    `ToFloat`, then `ColourMerge`
``luma``       (planes, rows, columns)             float    `ColourSplit`
``gradients``  (planes, rows, columns, 2)          float32  `Gradients`
``features``   (planes, rows, columns, d)          float32  `Features`
``choices``    (planes, rows, columns, k)          int32    `Selection`
``detail``     (planes, rows, columns, scale**2)   float32  `Projection` or `Regression`
``enlarged``   (bands, new rows, new columns)      float    `Bicubic`
``output``     (bands, new rows, new columns)      input's  `Quantise`
=============  ==================================  =======  ===============================
"""

from srflow.stages.alpha import FinishAlpha, RevealColour
from srflow.stages.base import Stage, Tile, to_blocks, trim
from srflow.stages.colour import ColourMerge, ColourSplit
from srflow.stages.depth import Quantise, ToFloat
from srflow.stages.features import Features, FilterBank, Gradients
from srflow.stages.holes import FillHoles, RestoreHoles
from srflow.stages.projection import Projection, Regression
from srflow.stages.resample import Bicubic, Resample
from srflow.stages.selection import Selection, Selector

__all__ = [
    "Bicubic",
    "ColourMerge",
    "ColourSplit",
    "Features",
    "FillHoles",
    "FilterBank",
    "FinishAlpha",
    "Gradients",
    "Projection",
    "Quantise",
    "Regression",
    "Resample",
    "RestoreHoles",
    "RevealColour",
    "Selection",
    "Selector",
    "Stage",
    "Tile",
    "ToFloat",
    "to_blocks",
    "trim",
]
