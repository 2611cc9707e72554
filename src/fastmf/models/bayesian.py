from dataclasses import dataclass
from fastmf.models.model import Model
@dataclass(eq=False, repr=False)
class BayesianALS(Model):
    pass
