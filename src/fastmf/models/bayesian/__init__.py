"""`BayesianALS`: the rating model by variational Bayes.

    rᵢⱼ ~ N(μ + bᵢ + cⱼ + uᵢ·vⱼ, noiseᵢⱼ / wᵢⱼ),    (uᵢ, bᵢ) ~ N(featuresᵢ @ slopes, diag(prior variances))

and likewise for the items. A fit goes through `screening`, `start`, `training` and `completion`.
`posterior` and `noise` are what the epochs estimate, and `factors` is the result.
"""
