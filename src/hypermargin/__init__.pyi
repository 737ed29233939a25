# The public names. Type checkers read this file, and so does lazy_loader at run time.

from .additive.classifier import AdditiveSVC as AdditiveSVC
from .additive.reduction import reduce_variables as reduce_variables
from .app.launch import label as label
from .boosting.adaboost import AdaBoostSVC as AdaBoostSVC
from .core.errors import DamagedFileWarning as DamagedFileWarning
from .core.errors import HypermarginError as HypermarginError
from .core.errors import HypermarginWarning as HypermarginWarning
from .core.errors import InputError as InputError
from .core.errors import InputWarning as InputWarning
from .core.errors import MissingClassWarning as MissingClassWarning
from .io.labels.reader import read_labels as read_labels
from .io.maps import write_map as write_map
from .io.model.archive import load as load
from .io.model.archive import save as save
from .io.raster.reader import read_scene as read_scene
from .io.table.reader import read_table as read_table
from .selection.selector import SubsetSelector as SubsetSelector
from .spatial.bagging import SpatialBagging as SpatialBagging
from .spatial.classic.classifier import ClassicSpatialBoost as ClassicSpatialBoost
from .spatial.labelling.suggestions import suggest_labels as suggest_labels
from .spatial.majority import MajorityFilter as MajorityFilter
from .spatial.majority import majority_filter as majority_filter
from .spatial.pixel import PixelClassifier as PixelClassifier
from .spatial.spatialboost.classifier import SpatialBoost as SpatialBoost
from .svm.kernels.gram import Gram as Gram
from .svm.nu_svc import NuSVC as NuSVC
from .svm.one_class import OneClassSVM as OneClassSVM
from .svm.proximal import ProximalSVC as ProximalSVC
from .svm.proximal import ReducedSVC as ReducedSVC
from .svm.svc import SVC as SVC
from .svm.svr import SVR as SVR
from .svm.svr import NuSVR as NuSVR
from .svm.tuning import SVCCV as SVCCV
from .workflows.assess import assess as assess
from .workflows.assessment.sample import sample as sample
from .workflows.predict import predict as predict
from .workflows.scene.classify import classify as classify
from .workflows.scene.evaluate import evaluate as evaluate
from .workflows.select.run import select as select
from .workflows.table.fit import fit_table as fit_table

__version__: str
