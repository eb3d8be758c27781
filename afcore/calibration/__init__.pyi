# The public names. lazy_loader reads this file, and imports each name on first use.
from .evidence import Evidence as Evidence
from .fitting import Calibration as Calibration
from .fitting import calibrate as calibrate
from .mtf import slanted_edge_mtf as slanted_edge_mtf
from .procedure import Target as Target
from .procedure import gather as gather
from .recorded import read_evidence as read_evidence
from .results import UnsupportedError as UnsupportedError
