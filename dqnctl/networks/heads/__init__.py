"""What a network's outputs for each action mean, and the loss that teaches them."""

from dqnctl.networks.heads.categorical import Categorical
from dqnctl.networks.heads.ensemble import Ensemble
from dqnctl.networks.heads.head import Head
from dqnctl.networks.heads.hl_gauss import HLGauss
from dqnctl.networks.heads.quantile import Quantile
from dqnctl.networks.heads.scalar import Scalar

__all__ = ["Categorical", "Ensemble", "HLGauss", "Head", "Quantile", "Scalar"]
