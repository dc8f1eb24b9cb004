"""Model files: a zip archive of one JSON description and plain arrays.

The "state" of an object is the dict of named values that a file stores for it. Read in this order:

archive                 ``save`` and ``load``, and the zip archive
codec                   turns any stored value into JSON and arrays, and back
layouts                 the state of each class of skhsi
regressor, classifier   the state of the two fitted models, whose shared parts are in ``values``
foreign                 the classes and functions of other libraries that a file may hold
check                   stored predictions, which a loaded model must reproduce
format1, format2        migrations from the earlier formats
"""

from skhsi._persistence.archive import load, read_manifest, save

__all__ = ["load", "read_manifest", "save"]
