"""`BayesianALS`: the rating model by variational Bayes.

    rᵢⱼ ~ N(μ + bᵢ + cⱼ + uᵢ·vⱼ, noiseᵢⱼ / wᵢⱼ),    (uᵢ, bᵢ) ~ N(featuresᵢ @ slopes, diag(prior variances))

and likewise for the items. `training` has the epoch, `posterior` its state, and `factors` the result.
"""
